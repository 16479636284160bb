// Owners of rdma-core's objects, and the error for one that could not be made.

#ifndef SKUA_VERBS_HANDLES_H_
#define SKUA_VERBS_HANDLES_H_

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "os/system_error.h"

namespace skua::verbs {

struct Destroy {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
  void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_ah* handle) const { ibv_destroy_ah(handle); }
};

template <typename T>
using Owned = std::unique_ptr<T, Destroy>;

inline absl::Status Failure(int error, const std::string& action) {
  return os::SystemError(action + (error == ENOMEM ? " (raise ulimit -l to 16384 or more)" : ""),
                         error);
}

inline absl::Status SetNonBlocking(int descriptor) {
  const int flags = fcntl(descriptor, F_GETFL);
  if (flags >= 0 && fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) == 0) return absl::OkStatus();
  return os::SystemError("make a descriptor of the device non-blocking", errno);
}

}  // namespace skua::verbs

#endif  // SKUA_VERBS_HANDLES_H_
