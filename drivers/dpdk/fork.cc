#include "dpdk/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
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

constinit std::atomic<bool> driver_used = false;

void EnterForkedChild() {
  in_forked_child = driver_used;
  for (const int number : AllDescriptors().numbers) close(number);
  AllDescriptors().numbers.clear();
  AllDescriptors().mutex.unlock();
}

bool InstallForkHandlers() {
  AllDescriptors();
  return pthread_atfork([] { AllDescriptors().mutex.lock(); },
                        [] { AllDescriptors().mutex.unlock(); }, EnterForkedChild) == 0;
}

// When the driver is loaded. At its first use, another thread could fork half way through.
[[maybe_unused]] const bool kHasForkHandlers = InstallForkHandlers();

}  // namespace

bool in_forked_child = false;

void WatchForFork() { driver_used = true; }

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
