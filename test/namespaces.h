// Network namespaces for tests that build a network of their own.

#ifndef SKUA_TEST_NAMESPACES_H_
#define SKUA_TEST_NAMESPACES_H_

#include <gtest/gtest.h>
#include <sched.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

namespace skua::test {

// Runs `body` on a thread that has a network namespace of its own, in which even loopback is down.
inline void Isolated(const std::function<void()>& body) {
  std::thread([&] {
    if (unshare(CLONE_NEWNET) != 0) GTEST_SKIP() << "needs root to make a network namespace";
    body();
  }).join();
}

// In the calling thread's namespace. `wire A B` makes a veth pair, with no link-local
// addresses, and `settle A` waits until the kernel has seen its carrier. The kernel takes
// packets for a new IPv6 address only a moment after `ip` has added it, so that is waited for too.
inline void Shell(const std::string& commands) {
  const std::string script = R"sh(
    PATH=$PATH:/usr/sbin:/sbin; set -e
    settle() { timeout 9 sh -c "until ip -br link show dev $1 | grep -q ' UP '; do sleep .01; done"; }
    wire() {
      ip link add name $1 type veth peer name $2
      for end in $1 $2; do ip link set dev $end addrgenmode none; ip link set dev $end up; done
      settle $1; settle $2
    }
  )sh" + commands + R"sh(
    for host in $(ip -6 -o address show up | awk '/ nodad/ { sub("/.*", "", $4); print $4 }'); do
      timeout 9 sh -c "until ip -6 route show table local $host | grep -q .; do sleep .01; done"
    done
  )sh";
  ASSERT_EQ(std::system(script.c_str()), 0) << commands;
}

}  // namespace skua::test

#endif  // SKUA_TEST_NAMESPACES_H_
