// Makes each system call of opening a worker and an endpoint fail in turn, and reads the message.
//
// A thread does the opening, under a seccomp filter that lets the test decide each call's fate.

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <skua/worker.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <functional>
#include <iostream>
#include <set>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "emulator.h"
#include "namespaces.h"

namespace skua::test {
namespace {

// The address of an endpoint, which is closed again.
absl::StatusOr<Address> OpenAll(
    const char* device, Address wanted, const std::function<void()>& when_open = [] {}) {
  absl::StatusOr<Worker> worker = Worker::Open({.device = device});
  if (!worker.ok()) return worker.status();
  const absl::StatusOr<Endpoint> endpoint = worker->OpenEndpoint({.address = wanted});
  when_open();
  if (!endpoint.ok()) return endpoint.status();
  return endpoint->address();
}

// From now on, the calling thread's system calls wait for a verdict on the returned descriptor.
// Those that manage memory or close descriptors are let through.
int AskBeforeEachCall() {
  std::vector<sock_filter> steps = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t call : {SYS_brk, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_futex,
                              SYS_close, SYS_getpid, SYS_gettid, SYS_geteuid, SYS_getuid,
                              SYS_clock_gettime, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_exit}) {
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  const sock_fprog program{static_cast<uint16_t>(steps.size()), steps.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return static_cast<int>(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
}

// Opens on another thread. `fate` gives the errno for each of its calls, or zero.
absl::StatusOr<Address> OpenWith(const std::function<int(const seccomp_data&)>& fate,
                                 const char* device, Address wanted = {}) {
  absl::StatusOr<Address> result;
  std::atomic<int> listener = -2;
  std::atomic<bool> opened = false;
  std::atomic<bool> ended = false;
  std::thread opener([&] {
    listener = AskBeforeEachCall();
    result = listener < 0 ? absl::UnimplementedError("no seccomp")
                          : OpenAll(device, wanted, [&] { opened = true; });
    ended = true;
  });
  while (listener == -2) std::this_thread::yield();
  while (!ended) {
    pollfd watched{listener, POLLIN};
    seccomp_notif call{};
    if (poll(&watched, 1, 1) != 1 || (watched.revents & POLLIN) == 0 ||
        ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
      continue;
    }
    const int error = opened ? 0 : fate(call.data);
    seccomp_notif_resp verdict{.id = call.id, .error = -error};
    if (error == 0) verdict.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
  }
  close(listener);
  opener.join();
  return result;
}

void OnANetwork(const std::function<void()>& body) {
  if (IsEmulated()) GTEST_SKIP() << "qemu-user has no seccomp, and descriptors of its own";
  Isolated([&] {
    Shell(R"(ip link set lo up; wire e0 p0; ip address add 10.1.0.1/24 dev p0
      ip address add 10.0.0.1/24 dev e0; ip address add fd00::1/64 dev e0 nodad
      ip route add default via 10.0.0.2)");
    if (absl::IsUnimplemented(OpenWith([](const seccomp_data&) { return 0; }, "udp").status())) {
      GTEST_SKIP() << "this kernel has no seccomp notifications";
    }
    body();
  });
}

constexpr uint32_t kOwnHost = 0x0a000001;

TEST(FailingCalls, EachIsEitherHarmlessOrNamedForWhatItIs) {
  OnANetwork([] {
    std::set<std::string> messages;
    for (const char* device : {"udp", "udp:e0"}) {
      for (const int error : {EMFILE, ENOMEM, EPERM, EAFNOSUPPORT}) {
        for (int victim = 0, calls = 1; victim < calls; ++victim) {
          calls = 0;
          int number = 0;
          const auto fate = [&](const seccomp_data& call) {
            if (calls++ != victim) return 0;
            number = call.nr;
            return error;
          };
          const absl::StatusOr<Address> opened = OpenWith(fate, device);
          calls = opened.ok() ? calls : victim + 2;
          SCOPED_TRACE(testing::Message()
                       << device << ", call " << victim << " of type " << number);
          if (opened.ok()) {
            EXPECT_EQ(opened->ipv4(), kOwnHost);
            continue;
          }
          const std::string message(opened.status().message());
          EXPECT_NE(message.find(std::generic_category().message(error)), std::string::npos)
              << message;
          EXPECT_NE(message.find("cannot "), std::string::npos) << message;
          messages.insert(message);
        }
      }
    }
    for (const std::string& message : messages) std::cout << message << '\n';
  });
}

TEST(FailingCalls, RunningOutOfDescriptorsAtAnyStepSaysSo) {
  OnANetwork([] {
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    for (const char* device : {"udp", "udp:e0"}) {
      absl::StatusOr<Address> opened;
      for (rlim_t most = 0; !opened.ok() && most < usual.rlim_cur; ++most) {
        const rlimit few{most, usual.rlim_max};
        setrlimit(RLIMIT_NOFILE, &few);
        opened = OpenAll(device, {});
        setrlimit(RLIMIT_NOFILE, &usual);
        EXPECT_TRUE(opened.ok() ||
                    opened.status().ToString().find("ulimit -n") != std::string::npos)
            << opened.status();
      }
      EXPECT_EQ(opened->ipv4(), kOwnHost);
    }
  });
}

TEST(FailingCalls, AKernelWithoutIpv6ServesIpv4) {
  OnANetwork([] {
    const auto fate = [](const seccomp_data& call) {
      return call.nr == SYS_socket && call.args[0] == AF_INET6 ? EAFNOSUPPORT : 0;
    };
    for (const char* device : {"udp", "udp:e0"}) {
      EXPECT_EQ(OpenWith(fate, device).value_or(Address()).ipv4(), kOwnHost);
    }
  });
}

}  // namespace
}  // namespace skua::test
