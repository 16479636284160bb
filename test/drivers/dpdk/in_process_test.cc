// Life in someone else's process. What depends on how the EAL starts runs in a process of its own.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iterator>

#include "drivers/dpdk/station.h"
#include "emulator.h"
#include "os/descriptor.h"
#include "os/socket.h"

namespace skua::test {
namespace {

struct Wire {
  std::string name = FreshWire();
  Station one{name + ",side=1"};
  Station two{name + ",side=2"};

  bool Works() { return Reaches(one, two) && Reaches(two, one); }
};

// Expects `body` to pass, and to print nothing, in a fresh process.
void InFreshProcess(void (*body)()) {
  if (IsEmulated()) GTEST_SKIP() << kEmulatorCannotExec;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), _exit(testing::Test::HasFailure() ? 1 : 0)), testing::ExitedWithCode(0),
              "^$");
}

ptrdiff_t EntriesIn(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

cpu_set_t AffinityOf(pid_t thread) {
  cpu_set_t cpus;
  sched_getaffinity(thread, sizeof cpus, &cpus);
  return cpus;
}

void ExpectOpenLeavesThreadsAndSignalsAlone() {
  const auto handlers = [] {
    std::vector<sighandler_t> all;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const cpu_set_t before = AffinityOf(0);
  const std::vector<sighandler_t> handlers_before = handlers();
  Wire wire;
  EXPECT_TRUE(wire.Works());
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const cpu_set_t after = AffinityOf(std::stoi(task.path().filename()));
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  }
  EXPECT_EQ(handlers(), handlers_before);
  EXPECT_EQ(rte_lcore_id(), LCORE_ID_ANY);
}

void ExpectReopeningLeaksNothing(
    int times, const std::function<Wire()>& open = [] { return Wire(); }) {
  ASSERT_TRUE(open().Works());
  const auto dpdk_heap_bytes = [] {
    rte_malloc_socket_stats stats{};
    rte_malloc_get_socket_stats(0, &stats);
    return stats.heap_allocsz_bytes;
  };
  const ptrdiff_t descriptors = EntriesIn("/proc/self/fd");
  const size_t heap_bytes = dpdk_heap_bytes();
  const uint16_t ports = rte_eth_dev_count_total();
  for (int i = 0; i < times; ++i) ASSERT_TRUE(open().Works());
  // The interrupt thread replaces its epoll descriptor after each change.
  EXPECT_TRUE(Eventually([&] { return std::abs(EntriesIn("/proc/self/fd") - descriptors) <= 1; }));
  EXPECT_EQ(rte_eth_dev_count_total(), ports);
  // DPDK 22.11 itself loses 192 bytes with each AF_XDP port that it closes.
  EXPECT_LE(dpdk_heap_bytes(), heap_bytes + 2048);
}

TEST(InProcess, ChangesNoAffinityOrSignalHandler) {
  InFreshProcess(ExpectOpenLeavesThreadsAndSignalsAlone);
}

TEST(InProcess, OpensWithoutCpuZero) {
  if (const cpu_set_t cpus = AffinityOf(0); CPU_COUNT(&cpus) < 2) GTEST_SKIP() << "needs two CPUs";
  InFreshProcess([] {
    cpu_set_t cpus = AffinityOf(0);
    CPU_CLR(0, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    ExpectOpenLeavesThreadsAndSignalsAlone();
  });
}

TEST(InProcess, AdoptsTheHostsEalAndLeavesItAlone) {
  InFreshProcess([] {
    std::vector<std::string> words = {"host",
                                      "--no-huge",
                                      "--no-pci",
                                      "--no-shconf",
                                      "--no-telemetry",
                                      "--log-level=error",
                                      "--vdev=net_null0",
                                      "--lcores=0@" + std::to_string(sched_getcpu())};
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    rte_openlog_stream(tmpfile());
    ASSERT_GE(rte_eal_init(static_cast<int>(arguments.size()), arguments.data()), 0);
    const FILE* log = rte_log_get_stream();
    const ptrdiff_t threads = EntriesIn("/proc/self/task");
    ExpectReopeningLeaksNothing(50);
    {
      Wire wire;
      EXPECT_TRUE(wire.Works());
      EXPECT_EQ(EntriesIn("/proc/self/task"), threads);
      EXPECT_EQ(rte_eth_dev_count_avail(), 1);
    }
    EXPECT_EQ(rte_log_get_stream(), log);
    EXPECT_EQ(rte_eal_cleanup(), 0);
  });
}

TEST(InProcess, ReopensFiftyTimesWithoutLeaking) { ExpectReopeningLeaksNothing(50); }

// interface_link_test.sh names two ends of a veth.
TEST(InProcess, ReopensAnInterfaceWithoutLeaking) {
  const char* near = secure_getenv("SKUA_TEST_NEAR");
  const char* far = secure_getenv("SKUA_TEST_FAR");
  if (near == nullptr || far == nullptr) GTEST_SKIP() << "needs SKUA_TEST_NEAR and SKUA_TEST_FAR";
  ExpectReopeningLeaksNothing(5, [&] { return Wire{"", Station(near), Station(far)}; });
}

TEST(InProcess, AnInterfaceMarksWhatItSendsThroughTheKernel) {
  const char* device = secure_getenv("SKUA_TEST_SHARED");
  if (device == nullptr) GTEST_SKIP() << "needs SKUA_TEST_SHARED, a link at the kernel's address";
  const Station near(device);
  ASSERT_TRUE(near.status.ok()) << near.status;
  const os::Descriptor socket(os::OpenUdpSocket());
  const auto local = os::BindSocket(socket.get(), Address::FromIpv4(near.address.ipv4(), 0));
  ASSERT_TRUE(local.ok()) << local.status();
  ASSERT_TRUE(SendText(*near.link, RealTime(), near.address, *local, "x", link::Mark(46)));
  ASSERT_TRUE(BecomesReadable(socket.get(), 20'000));
  alignas(cmsghdr) std::array<uint8_t, 64> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  ASSERT_EQ(recvmsg(socket.get(), &message, MSG_TRUNC), 1);
  EXPECT_EQ(control[CMSG_LEN(0)], 46 * 4 + 2);
}

TEST(InProcess, RunsACommandDuringTraffic) {
  Wire wire;
  ASSERT_TRUE(wire.Works());
  wire.one.Send(wire.two.address, "on its way");
  EXPECT_EQ(std::system("true"), 0);
  EXPECT_EQ(wire.two.Poll(), 1U);
  EXPECT_TRUE(wire.Works());
}

TEST(InProcess, AForkedChildHarmsNothingEvenIfItUsesAndClosesTheLinks) {
  Wire wire;
  ASSERT_TRUE(wire.Works());
  wire.one.Send(wire.two.address, "for the parent");
  const pid_t child = fork();
  if (child == 0) {
    const bool inert = wire.two.Poll() == 0 && !wire.one.Send(wire.two.address, "from the child");
    wire.one.link.reset();
    wire.two.link.reset();
    _exit(inert && FailsWith(Station(FreshWire()).status, "fork") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(wire.two.Poll(), 1U);
  EXPECT_TRUE(wire.Works());
}

TEST(InProcess, AChildThatLivesOnDoesNotKeepASide) {
  Wire wire;
  ASSERT_TRUE(wire.Works());
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pause();
    _exit(0);
  }
  wire.one.link.reset();
  Station again(wire.name + ",side=1");
  EXPECT_TRUE(Reaches(again, wire.two));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST(InProcess, MakesNoSystemCallInTheSteadyState) {
  InFreshProcess([] {
    std::string folder = testing::TempDir() + "skua-memif-XXXXXX";
    Wire wire{.name = std::string("memif:wire,dir=") + mkdtemp(folder.data())};
    ASSERT_TRUE(wire.Works());
    std::filesystem::remove_all(folder);
    // From this filter on, any system call but the last kills the process.
    std::array<sock_filter, 4> program = {{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    }};
    const sock_fprog filter{program.size(), program.data()};
    base::Time now = RealTime();
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    size_t echoes = 0;
    for (int i = 0; i < 10'000; ++i, now += std::chrono::milliseconds(1)) {
      link::Incoming frame{};
      SendText(*wire.one.link, now, wire.one.address, wire.two.address, "ping");
      wire.two.link->Receive(now, {&frame, 1});
      SendText(*wire.two.link, now, wire.two.address, wire.one.address, "pong");
      echoes += wire.one.link->Receive(now, {&frame, 1});
    }
    syscall(SYS_exit_group, echoes > 9990 ? 0 : 1);
  });
}

}  // namespace
}  // namespace skua::test
