#include <sys/prctl.h>
#include <ucontext.h>

#include <array>
#include <csignal>

#include "fabric/heap.h"
#include "fabric/rig.h"

namespace skua::test {
namespace {

// Notices the first system call that this thread makes after each Arm, and lets it go ahead.
class SystemCallTrap {
 public:
  SystemCallTrap() {
    struct sigaction action {};
    action.sa_sigaction = Spring;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSYS, &action, &before_);
    works_ = prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) == 0;
  }
  SystemCallTrap(const SystemCallTrap&) = delete;
  ~SystemCallTrap() {
    Disarm();
    prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
    sigaction(SIGSYS, &before_, nullptr);
  }

  bool works() const { return works_; }
  static void Arm() { selector = SYSCALL_DISPATCH_FILTER_BLOCK; }

  // Returns whether there was a call.
  static bool Disarm() {
    const bool sprung = selector == SYSCALL_DISPATCH_FILTER_ALLOW;
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    return sprung;
  }

 private:
  static void Spring(int /*signal*/, siginfo_t* /*info*/, void* context) {
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
    registers.gregs[REG_RIP] -= 2;  // Back to `syscall`.
#else
    registers.pc -= 4;  // Back to `svc`.
#endif
  }

  static inline volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  struct sigaction before_ {};
  bool works_ = false;
};

// One thread plays both sides, so a message has always arrived by the time it is looked for.
void Volley(Node& from, Node& to) {
  static const std::array<char, 64> kSent{};
  std::array<char, 64> room{};
  std::array<fi_cq_tagged_entry, 4> entries{};
  MUST(fi_trecv(to.endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  MUST(fi_tsend(from.endpoint, kSent.data(), kSent.size(), nullptr, from.peer, 1, nullptr));
  for (bool arrived = false; !arrived;) {
    const ssize_t count = fi_cq_read(to.receives, entries.data(), entries.size());
    if (count != -FI_EAGAIN) MUST(count);
    for (ssize_t i = 0; i < count; ++i) arrived |= (entries[i].flags & FI_RECV) != 0;
  }
}

// Being descheduled brings in the progress thread or a probe, so it looks for one undisturbed
// stretch.
TEST(Cost, ASmallRoundTripIsTwoFramesWithNoAllocationAndOnMemifNoSystemCall) {
  constexpr uint64_t kRoundTrips = 200;
  Pair pair({.one_queue = true});
  const SystemCallTrap trap;
  if (!trap.works()) GTEST_SKIP() << "the kernel cannot dispatch system calls to the user";
  uint64_t frames = 0;
  uint64_t allocations = 0;
  bool called = false;
  const auto stretch_is_clean = [&] {
    for (int i = 0; i < 10; ++i) {
      Volley(pair.a, pair.b);
      Volley(pair.b, pair.a);
    }
    const uint64_t frames_before = Counted("link_frames_sent");
    const uint64_t allocations_before = Allocations();
    SystemCallTrap::Arm();
    for (uint64_t i = 0; i < kRoundTrips; ++i) {
      Volley(pair.a, pair.b);
      Volley(pair.b, pair.a);
    }
    called = SystemCallTrap::Disarm();
    allocations = Allocations() - allocations_before;
    frames = Counted("link_frames_sent") - frames_before;
    // On udp the trap shows that it works.
    return frames == 2 * kRoundTrips && allocations == 0 && called != Link::IsMemif();
  };
  EXPECT_TRUE(Eventually(stretch_is_clean))
      << frames << " frames, " << allocations << " allocations, system calls: " << called;
}

}  // namespace
}  // namespace skua::test
