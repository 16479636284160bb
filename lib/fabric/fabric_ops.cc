#include "fabric/fabric_ops.h"

#include "fabric/completion/poll_set.h"
#include "fabric/domain_ops.h"
#include "fabric/endpoint/passive_endpoint.h"
#include "fabric/event/event_queue.h"
#include "fabric/event/wait_set.h"
#include "fabric/info/open_objects.h"

namespace skua::fabric {
namespace {

int OpenDomainWithFlags(Fabric& fabric, fi_info* info, fid_domain** domain, uint64_t flags,
                        void* context) {
  return flags != 0 ? -FI_EBADFLAGS : OpenDomain(fabric, info, domain, context);
}

int OpenPassiveEndpoint(Fabric& fabric, fi_info* info, fid_pep** endpoint, void* context) {
  if (info == nullptr || info->domain_attr == nullptr) return -FI_EINVAL;
  if (const absl::Status status = CheckAuthKeys(*info); !status.ok()) return Complain(status);
  return Create<PassiveEndpoint>(endpoint, fabric, *info, context);
}

int OpenEventQueue(Fabric& fabric, fi_eq_attr* attributes, fid_eq** queue, void* context) {
  return Create<EventQueue>(queue, fabric, attributes != nullptr ? *attributes : fi_eq_attr{},
                            context);
}

int OpenWaitSet(Fabric& fabric, fi_wait_attr* attributes, fid_wait** set) {
  if (attributes == nullptr) return -FI_EINVAL;
  if (attributes->flags != 0) return -FI_EBADFLAGS;
  return Create<WaitSet>(set, fabric, attributes->wait_obj);
}

Waitable* AsWaitable(fid_t handle) {
  if (auto* const queue = As<EventQueue>(handle)) return queue;
  return AsDomainWaitable(handle);
}

int TryWait(Fabric& /*fabric*/, fid_t* handles, int count) {
  for (int i = 0; i < count; ++i) {
    WaitSet* set = As<WaitSet>(handles[i]);
    if (Waitable* const waitable = AsWaitable(handles[i])) set = waitable->wait_set();
    if (set == nullptr) return -FI_EINVAL;
    if (const int result = set->TryWait(); result != 0) return result;
  }
  return 0;
}

fi_ops_fabric fabric_ops = {.size = sizeof(fi_ops_fabric),
                            .domain = kEntry<&OpenDomain>,
                            .passive_ep = kEntry<&OpenPassiveEndpoint>,
                            .eq_open = kEntry<&OpenEventQueue>,
                            .wait_open = kEntry<&OpenWaitSet>,
                            .trywait = kEntry<&TryWait>,
                            .domain2 = kEntry<&OpenDomainWithFlags>};

}  // namespace

int OpenFabric(const char* name, fid_fabric** fabric, void* context) {
  if (fabric == nullptr) return -FI_EINVAL;
  OpenObjects& objects = OpenObjects::Get();
  auto opened = std::make_unique<Fabric>(
      fabric_ops, [](fid_fabric& closing) { OpenObjects::Get().Remove(&closing); }, context);
  objects.AddFabric(*opened, name);
  *fabric = opened.release();
  return 0;
}

}  // namespace skua::fabric
