// Shared memory between real processes: who takes it, and what a death, a stop or a sandbox does.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>
#include <fstream>
#include <random>
#include <thread>

#include "local/rig.h"

namespace skua::test {
namespace {

constexpr size_t kMiB = size_t{1} << 20U;

bool HasFailed(const Side& side) { return !side.events().empty() && !side.events().back().up; }

// For the calling thread.
void ForbidReadingOthers() {
  std::array<sock_filter, 4> steps = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program = {steps.size(), steps.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

TEST(Processes, ShareMemoryWithNoSetting) {
  const Child child;
  Side side;
  ASSERT_TRUE(side.Echo(child.address(), 8));
  const uint64_t frames = side.Count("link_frames_sent");
  for (size_t bytes = 0; bytes <= 8 * kMiB; bytes = 3 * bytes + 1) {
    EXPECT_TRUE(side.Echo(child.address(), bytes)) << bytes;
  }
  EXPECT_EQ(side.Count("link_frames_sent"), frames);
  EXPECT_TRUE(side.Count("local_bytes_read") != 0 || side.LinesWith("process_vm_readv") == 1);
  const std::vector<Reading> peer = side.worker().Report().peers.at(0).readings;
  EXPECT_EQ(std::ranges::find(peer, "shared_memory", &Reading::name)->value, 1U);
}

TEST(Processes, KeepToALinkThatEitherHasNamed) {
  for (const char* device : {"udp,local=0", "udp,local=off", "udp:lo", "udp,loss=0%"}) {
    const bool on_loopback = std::string_view(device) == "udp:lo";
    const auto reach = [&](Address address) {
      return on_loopback ? Address::FromIpv4(0x7f000001, address.port()) : address;
    };
    const Child named({.device = device});
    const Child plain;
    Side to_named;
    Side from_named(device);
    EXPECT_TRUE(to_named.Echo(named.address(), kMiB)) << device;
    EXPECT_TRUE(from_named.Echo(reach(plain.address()), kMiB)) << device;
    EXPECT_EQ(to_named.Count("local_peers_up") + from_named.Count("local_peers_up"), 0U) << device;
  }
}

TEST(Processes, AreToldOfABadSwitch) {
  EXPECT_EQ(Worker::Open({.device = "udp,local=maybe"}).status().message(),
            "device \"udp,local=maybe\": local=maybe is not a switch; write local=0 to turn shared "
            "memory off, or local=1");
}

TEST(Processes, OfAnotherUserOrContainerGoByTheNetwork) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root to become another user";
  const Child nobody({.before = [] { ASSERT_EQ(setuid(65534), 0); }});
  const Child contained({.before = [] { ASSERT_EQ(unshare(CLONE_NEWUSER), 0); }});
  // Its hello says that it is a neighbour, so the kernel's word on the socket has to decide.
  const Child turncoat({.after = [](Side&) { ASSERT_EQ(setuid(65534), 0); }});
  Side side;
  for (const Child* child : {&nobody, &contained, &turncoat}) {
    EXPECT_TRUE(side.Echo(child->address(), kMiB));
  }
  EXPECT_EQ(side.Count("local_peers_up"), 0U);
}

TEST(Processes, CopyAndSaySoOnceWhereTheyMayNotRead) {
  const Child first({.before = ForbidReadingOthers});
  const Child second;
  std::thread([&] {
    ForbidReadingOthers();
    Side side;
    for (const Child* child : {&first, &second, &first}) {
      EXPECT_TRUE(side.Echo(child->address(), 3 * kMiB));
    }
    EXPECT_EQ(side.Count("local_peers_up"), 2U);
    EXPECT_EQ(side.Count("local_bytes_read"), 0U);
    EXPECT_EQ(side.LinesWith("copied twice, which is slower"), 1U);
  }).join();
}

TEST(Processes, ReportAKillAtAnyMomentAndLeaveNothing) {
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
  Side side;
  std::vector<std::string> descriptors;
  for (int round = 0; round < 60; ++round) {
    Child child;
    const size_t bytes = size_t{1} << (random() % 22);
    ASSERT_TRUE(side.Echo(child.address(), bytes));
    ASSERT_TRUE(side.Echo(child.address(), 1));
    std::thread killer([pid = child.pid(), delay = random() % 3000] {
      usleep(delay);
      kill(pid, SIGKILL);
    });
    std::vector<std::byte> buffer(bytes);
    const iovec segment = {buffer.data(), bytes};
    std::vector<std::byte> back(bytes);
    const iovec in = {back.data(), bytes};
    while (!HasFailed(side)) {
      ASSERT_EQ(side.endpoint().Receive({&in, 1}, {.context = &back}), Error::kNone);
      ASSERT_EQ(side.endpoint().Send(child.address(), {&segment, 1}), Error::kNone);
      const uint64_t received = side.Count("messages_received");
      ASSERT_TRUE(side.PollUntil(
          [&] { return HasFailed(side) || side.Count("messages_received") != received; }));
      side.endpoint().Cancel(&back);
      for (int i = 0; i < 2; ++i) ASSERT_NE(side.Next().error, Error::kNoMessage);
    }
    killer.join();
    EXPECT_EQ(side.events().back().cause, Error::kPeerReset);
    EXPECT_EQ(CountLines("/proc/self/maps", "skua-rings"), 0U);
    if (round == 0) descriptors = Descriptors();
    EXPECT_EQ(Descriptors(), descriptors);
  }
  EXPECT_EQ(side.LinesWith("has gone without closing"), 60U);
}

TEST(Processes, ReportAKillAlthoughAChildHoldsTheLine) {
  std::array<int, 2> gate{};
  ASSERT_EQ(pipe(gate.data()), 0);
  Child child({.after = [&](Side& side) {
    side.PollUntil([&] { return !side.events().empty(); });
    close(gate[1]);
    if (char byte = 0; fork() == 0) _exit(static_cast<int>(read(gate[0], &byte, 1)));
  }});
  Side side;
  ASSERT_TRUE(side.Echo(child.address(), 8));
  child.Kill();
  ASSERT_EQ(side.endpoint().Send(child.address(), {}), Error::kNone);
  EXPECT_EQ(side.Next().error, Error::kPeerReset);
  for (const int end : gate) close(end);
}

TEST(Processes, GoOnBesideStoppedOnes) {
  const std::deque<Child> stopped(12);
  const Child healthy;
  std::vector<std::byte> buffer(kMiB);
  Side side;
  for (const Child& child : stopped) {
    ASSERT_TRUE(side.Echo(child.address(), 8));
    child.Stop();
  }
  for (const Child& child : stopped) {
    for (const size_t bytes : {kMiB, size_t{30'000}, size_t{10'000}, size_t{100}}) {
      const iovec segment = {buffer.data(), bytes};
      ASSERT_EQ(side.endpoint().Send(child.address(), {&segment, 1}), Error::kNone);
    }
  }
  for (const size_t bytes : {size_t{8}, size_t{10'000}, 4 * kMiB}) {
    EXPECT_TRUE(side.Echo(healthy.address(), bytes));
  }
}

TEST(Processes, LeaveTheProgramItsDescriptors) {
  const std::deque<Child> children(60);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {64, before.rlim_max};
  Side side;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  for (const Child& child : children) EXPECT_TRUE(side.Echo(child.address(), 100));
  EXPECT_LE(Descriptors().size(), 50U);
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_GE(side.Count("local_peers_up"), 16U);
  EXPECT_EQ(side.LinesWith("raise ulimit -n"), 1U);
}

TEST(Processes, LeaveTheLinkAShareOfAnyBudget) {
  Side server;
  Side near;
  Side far("udp,local=0");
  const auto greet = [&](Side& side) {
    return side.endpoint().Send(server.address(), {}, {.quiet = true});
  };
  ASSERT_EQ(greet(near), Error::kNone);
  while (server.Count("messages_received") == 0) {
    near.worker().Poll();
    server.worker().Poll();
  }
  ASSERT_EQ(greet(far), Error::kNone);
  // Each poll finds just one frame in the ring.
  for (int i = 0; i < 30'000 && server.Count("peers_up") < 2; ++i) {
    if (server.Count("local_frames_received") == near.Count("local_frames_sent")) {
      ASSERT_EQ(greet(near), Error::kNone);
      near.worker().Flush();
    }
    server.worker().Poll(1);
    near.worker().Poll();
    far.worker().Poll();
  }
  EXPECT_EQ(server.Count("peers_up"), 2U);
}

TEST(Processes, MissNoWakeUp) {
  const Child child;
  Side side;
  // A lost one would be made up for by the timer, which counts as a timeout. So does a pause of
  // the whole machine, but not this often.
  for (int i = 0; i < 20'000; ++i) ASSERT_TRUE(side.Echo(child.address(), 8));
  EXPECT_GT(side.Count("local_wakeups"), 0U);
  EXPECT_LE(side.Count("timeouts"), 2U);
}

}  // namespace
}  // namespace skua::test
