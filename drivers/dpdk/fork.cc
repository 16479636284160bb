#include "dpdk/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "absl/strings/str_cat.h"

namespace skua::dpdk {
namespace {

struct OpenDescriptors {
  std::mutex mutex;
  std::set<int> numbers;
};

// Never destroyed: links may outlive static destructors.
OpenDescriptors& AllDescriptors() {
  static auto* const all = new OpenDescriptors;
  return *all;
}

void EnterForkedChild() {
  in_forked_child = true;
  for (const int number : AllDescriptors().numbers) close(number);
  AllDescriptors().numbers.clear();
  AllDescriptors().mutex.unlock();
}

}  // namespace

bool in_forked_child = false;

void WatchForFork() {
  [[maybe_unused]] static const int once =
      pthread_atfork([] { AllDescriptors().mutex.lock(); }, [] { AllDescriptors().mutex.unlock(); },
                     EnterForkedChild);
}

Descriptor::Descriptor(int number) : number_(number) {
  if (!valid()) return;
  const std::lock_guard lock(AllDescriptors().mutex);
  AllDescriptors().numbers.insert(number);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const Descriptor old(std::move(*this));
  number_ = std::exchange(other.number_, -1);
  return *this;
}

Descriptor::~Descriptor() {
  if (!valid()) return;
  const int number = number_;
  Release();
  if (!in_forked_child) close(number);
}

std::string Descriptor::Path() const { return absl::StrCat("/proc/self/fd/", number_); }

void Descriptor::Release() {
  const std::lock_guard lock(AllDescriptors().mutex);
  AllDescriptors().numbers.erase(std::exchange(number_, -1));
}

}  // namespace skua::dpdk
