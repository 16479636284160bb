#include "dpdk/kernel/ignored_calls.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <cstddef>
#include <future>
#include <system_error>
#include <vector>

namespace skua::dpdk {
namespace {

bool Ignore(const IgnoredCall& call) {
  std::vector<sock_filter> code;
  const auto allow_unless = [&](uint32_t field, uint32_t value) {
    code.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field));
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  };
  allow_unless(offsetof(seccomp_data, nr), call.number);
  allow_unless(offsetof(seccomp_data, args[1]), call.second_argument);
  if (call.third_argument) allow_unless(offsetof(seccomp_data, args[2]), *call.third_argument);
  code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO));  // An errno of zero.
  const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

bool RunIgnoring(std::initializer_list<IgnoredCall> calls, const std::function<void()>& work) try {
  const auto run = [&] {
    for (const IgnoredCall& call : calls) {
      if (!Ignore(call)) return false;
    }
    work();
    return true;
  };
  return std::async(std::launch::async, run).get();
} catch (const std::system_error&) {
  return false;
}

}  // namespace skua::dpdk
