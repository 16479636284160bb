// Keeps a DPDK driver from making system calls that it has no option to leave out.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_IGNORED_CALLS_H_
#define SKUA_DRIVERS_DPDK_KERNEL_IGNORED_CALLS_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

namespace skua::dpdk {

struct IgnoredCall {
  uint32_t number;
  uint32_t second_argument;
  std::optional<uint32_t> third_argument;
};

// Runs `work` on a thread where these calls succeed and do nothing. The thread takes its seccomp
// filter with it when it ends. Returns false, with `work` not run, if the system allows no such
// thread.
bool RunIgnoring(std::initializer_list<IgnoredCall> calls, const std::function<void()>& work);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_IGNORED_CALLS_H_
