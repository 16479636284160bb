#include "bench/pair/crowd.h"

#include <rdma/fi_tagged.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "bench/pair/session.h"

namespace skua::bench {
namespace {

constexpr uint64_t kCrowdTag = 2;
constexpr size_t kCrowdWindow = 256;  // Of sends, and of receives.

bool IsAccepted(ssize_t result, const char* call) {
  if (result != -FI_EAGAIN) Check(result, call);
  return result == 0;
}

}  // namespace

Crowd::Crowd(size_t size, const FabricOptions& options,
             const std::function<void(Crowd&, FabricPort&)>& member)
    : size_(size) {
  if (size < 2 || size > kMostMembers) Die("a crowd has from 2 to 1024 processes");
  void* const page =
      mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  int ends[2];
  if (page == MAP_FAILED || pipe(ends) != 0) Die("cannot make the crowd's page and pipe");
  page_ = static_cast<Page*>(page);
  lifeline_ = ends[1];
  // Loading libfabric's providers takes a tenth of a second, which no child then spends.
  fi_freeinfo(FindProvider(options));
  const pid_t caller = getpid();
  for (size_t index = 1; index < size; ++index) {
    const pid_t child = fork();
    if (child < 0) Die("fork failed");
    if (child > 0) {
      children_.push_back(child);
      continue;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != caller) std::_Exit(1);
    close(lifeline_);
    children_.clear();
    index_ = index;
    {
      FabricPort port(options);
      member(*this, port);
      for (char byte = 0; read(ends[0], &byte, 1) < 0 && errno == EINTR;) continue;
    }
    std::_Exit(0);
  }
  close(ends[0]);
}

Crowd::~Crowd() {
  close(lifeline_);
  for (const pid_t child : children_) waitpid(child, nullptr, 0);
  munmap(page_, sizeof(Page));
}

void Crowd::TalkAllToAll(FabricPort& port, size_t messages, size_t size) {
  Talk(port, 0, size_ - 1, messages, size);
}

void Crowd::TalkWithCaller(FabricPort& port, size_t messages, size_t size) {
  if (index_ == 0) return TalkAllToAll(port, messages, size);
  Talk(port, size_ - 1 - index_, 1, messages, size);
}

void Crowd::Talk(FabricPort& port, size_t skipped, size_t count, size_t messages, size_t size) {
  port.Names().copy(page_->names[index_], FabricPort::kNameBytes);
  Barrier();
  std::vector<fi_addr_t> peers;
  for (size_t step = skipped + 1; step <= skipped + count; ++step) {
    peers.push_back(port.Insert(page_->names[(index_ + step) % size_]));
  }
  Barrier();

  fid_ep* const endpoint = port.endpoints().front();
  const std::vector<char> outgoing(size, 1);
  std::vector<char> incoming(size);
  const size_t total = count * messages;
  size_t started = 0;
  size_t sent = 0;
  size_t posted = 0;
  size_t received = 0;
  while (sent < total || received < total) {
    while (posted < std::min(total, received + kCrowdWindow) &&
           IsAccepted(fi_trecv(endpoint, incoming.data(), size, nullptr, FI_ADDR_UNSPEC, kCrowdTag,
                               0, &received),
                      "fi_trecv")) {
      ++posted;
    }
    while (started < std::min(total, sent + kCrowdWindow) &&
           IsAccepted(fi_tsend(endpoint, outgoing.data(), size, nullptr, peers[started / messages],
                               kCrowdTag, &sent),
                      "fi_tsend")) {
      ++started;
    }
    fi_cq_entry entries[64];
    const std::span done(entries, port.Read(entries));
    for (const fi_cq_entry& entry : done) ++*static_cast<size_t*>(entry.op_context);
    if (done.empty()) {
      CheckChildren();
      sched_yield();
    }
  }
  Barrier([&] { port.Read({}); });
}

void Crowd::Barrier(const std::function<void()>& progress) {
  ++page_->arrivals;
  ++barriers_;
  while (page_->arrivals < size_ * barriers_) {
    progress();
    CheckChildren();
    // Hundreds of processes that wait must leave the cores to those that work.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void Crowd::CheckChildren() const {
  if (!children_.empty() && waitpid(-1, nullptr, WNOHANG) > 0) Die("a process of the crowd failed");
}

}  // namespace skua::bench
