// One libfabric domain, with the address vector and completion queue that its endpoints share.

#ifndef SKUA_APPS_PERF_FABRIC_DOMAIN_H_
#define SKUA_APPS_PERF_FABRIC_DOMAIN_H_

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace skua::perf {

struct CloseFid {
  template <typename Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <typename Object>
using Fid = std::unique_ptr<Object, CloseFid>;

struct FreeInfo {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

// OK, unless `result` is a libfabric error.
absl::Status FabricStatus(ssize_t result, const std::string& what);

// The provider's best entry for `host_and_port`, which is our own address if `is_local`.
absl::StatusOr<Info> FindFabric(const std::string& provider, fi_ep_type type, uint64_t capabilities,
                                const std::string& host_and_port, bool is_local);

class FabricDomain {
 public:
  static absl::StatusOr<std::unique_ptr<FabricDomain>> Open(Info info);

  // These are closed before the domain.
  absl::StatusOr<Fid<fid_ep>> OpenEndpoint();
  absl::StatusOr<Fid<fid_mr>> Register(void* start, size_t size, uint64_t key);

  absl::StatusOr<uint64_t> AddPeer(std::string name);

  const fi_info& info() const { return *info_; }
  fid_cq* queue() const { return queue_.get(); }

 private:
  Info info_;
  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  Fid<fid_av> addresses_;
  Fid<fid_cq> queue_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_FABRIC_DOMAIN_H_
