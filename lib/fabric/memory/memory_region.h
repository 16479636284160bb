// fid_mr. No local buffer needs one, though a link may then send from it without a copy.

#ifndef SKUA_FABRIC_MEMORY_MEMORY_REGION_H_
#define SKUA_FABRIC_MEMORY_MEMORY_REGION_H_

#include <memory>

#include "fabric/completion/counter.h"
#include "fabric/domain/domain.h"

namespace skua::fabric {

class MemoryRegion : public fid_mr, public Object {
 public:
  using Fid = fid_mr;

  // Unless `auth_key` is zero, only peers that have it may reach the region.
  MemoryRegion(Domain& domain, const message::RegionOptions& options, KeyId auth_key,
               void* context);
  ~MemoryRegion();
  int Open();
  int Bind(fid_t other, uint64_t flags);
  int Control(int command, void* argument);

 private:
  int Refresh(const fi_mr_modify& request) const;
  int GiveRawKey(const struct fi_mr_raw_attr& request) const;

  Use<Domain> domain_;
  Use<Counter> counter_;
  const message::RegionOptions options_;
  const KeyId auth_key_;
  bool is_guarded_ = false;    // The domain's RegionGuard counts it.
  std::shared_ptr<void> pin_;  // Made and released outside the domain's lock.
  message::Region* region_ = nullptr;
};

// The domain's calls that make one.
extern fi_ops_mr registration_ops;

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_MEMORY_MEMORY_REGION_H_
