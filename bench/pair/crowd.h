// Many processes on one host, each with a port of its own: the caller, which is member 0, and
// children of it. They meet through shared memory. The children end with the Crowd, or are killed
// if the caller dies.

#ifndef SKUA_BENCH_PAIR_CROWD_H_
#define SKUA_BENCH_PAIR_CROWD_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "bench/pair/fabric_port.h"

namespace skua::bench {

class Crowd {
 public:
  static constexpr size_t kMostMembers = 1024;

  // Each child opens a port and runs `member`. Then it sleeps, with the port open and no call made.
  // The caller opens its own port afterwards, so that no child inherits it.
  Crowd(size_t size, const FabricOptions& options,
        const std::function<void(Crowd&, FabricPort&)>& member);
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd();

  // Every member calls one of these two. Each sends `messages` of `size` bytes to each of its
  // peers and receives as many, and returns when all members are done.
  void TalkAllToAll(FabricPort& port, size_t messages, size_t size);
  void TalkWithCaller(FabricPort& port, size_t messages, size_t size);

  // Only the caller has them.
  std::span<const pid_t> children() const { return children_; }

 private:
  // Starts as zeros.
  struct Page {
    std::atomic<uint64_t> arrivals;
    char names[kMostMembers][FabricPort::kNameBytes];
  };

  // With the `count` members that follow this one, round the circle, after `skipped` of them.
  void Talk(FabricPort& port, size_t skipped, size_t count, size_t messages, size_t size);
  void Barrier(const std::function<void()>& progress = [] {});
  void CheckChildren() const;

  size_t size_;
  size_t index_ = 0;
  uint64_t barriers_ = 0;
  Page* page_ = nullptr;
  int lifeline_ = -1;  // A pipe, whose closing ends the children's sleep.
  std::vector<pid_t> children_;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_CROWD_H_
