#include "fabric/domain.h"

#include "fabric/address_vector.h"
#include "fabric/completion_queue.h"
#include "fabric/connected_endpoint.h"
#include "fabric/counter.h"
#include "fabric/datagram_endpoint.h"
#include "fabric/memory_region.h"
#include "fabric/operations.h"
#include "fabric/poll_set.h"
#include "fabric/provider.h"
#include "fabric/reliable_endpoint.h"
#include "fabric/scalable_endpoint.h"
#include "fabric/shared_context.h"

namespace skua::fabric {
namespace {

template <typename T, typename Attributes>
int OpenWith(Domain& domain, Attributes* attributes, typename T::Fid** handle, void* context) {
  return Create<T>(handle, domain, attributes != nullptr ? *attributes : Attributes{}, context);
}

int OpenAddressVector(Domain& domain, fi_av_attr* attributes, fid_av** vector, void* context) {
  const int result = OpenWith<AddressVector>(domain, attributes, vector, context);
  if (result == 0 && attributes != nullptr && attributes->type == FI_AV_UNSPEC) {
    attributes->type = FI_AV_TABLE;
  }
  return result;
}

bool DescribesEndpoint(const fi_info* info) { return info != nullptr && info->ep_attr != nullptr; }

int OpenEndpoint(Domain& domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (!DescribesEndpoint(info)) return -FI_EINVAL;
  const Hints description(domain.fabric().api_version, info);
  switch (info->ep_attr->type) {
    case FI_EP_RDM:
      return Create<ReliableEndpoint>(endpoint, domain, description, context);
    case FI_EP_MSG:
      return Create<ConnectedEndpoint>(endpoint, domain, description, context);
    case FI_EP_DGRAM:
      return Create<DatagramEndpoint>(endpoint, domain, description, context);
    default:
      return -FI_EINVAL;
  }
}

int OpenEndpointWithFlags(Domain& domain, fi_info* info, fid_ep** endpoint, uint64_t flags,
                          void* context) {
  return flags != 0 ? -FI_EBADFLAGS : OpenEndpoint(domain, info, endpoint, context);
}

int OpenScalableEndpoint(Domain& domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (!DescribesEndpoint(info) || info->ep_attr->type != FI_EP_RDM) return -FI_EINVAL;
  return Create<ScalableEndpoint>(endpoint, domain, Hints(domain.fabric().api_version, info),
                                  context);
}

int OpenPollSet(Domain& domain, fi_poll_attr* attributes, fid_poll** set) {
  if (attributes != nullptr && attributes->flags != 0) return -FI_EBADFLAGS;
  return Create<PollSet>(set, domain);
}

fi_ops_domain domain_ops = {.size = sizeof(fi_ops_domain),
                            .av_open = kEntry<&OpenAddressVector>,
                            .cq_open = kEntry<&OpenWith<CompletionQueue, fi_cq_attr>>,
                            .endpoint = kEntry<&OpenEndpoint>,
                            .scalable_ep = kEntry<&OpenScalableEndpoint>,
                            .cntr_open = kEntry<&OpenWith<Counter, fi_cntr_attr>>,
                            .poll_open = kEntry<&OpenPollSet>,
                            .stx_ctx = kEntry<&OpenWith<SharedTransmitContext, fi_tx_attr>>,
                            .srx_ctx = kEntry<&OpenWith<SharedReceiveContext, fi_rx_attr>>,
                            .query_atomic = kEntry<&QueryAtomic>,
                            .query_collective = kUnsupported,
                            .endpoint2 = kEntry<&OpenEndpointWithFlags>};

}  // namespace

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : fid_domain{.fid = MakeFid<Domain>(FI_CLASS_DOMAIN, context),
                 .ops = &domain_ops,
                 .mr = &registration_ops},
      fabric_(&fabric),
      info_(CopyInfo(&info)) {}

Domain::~Domain() {
  if (connection_ports_.empty()) return;
  const std::lock_guard lock(shared());
  connection_ports_.CloseAll(shared().core());
}

int Domain::Open() {
  const absl::Status status = worker_.Open(*info_->domain_attr);
  return status.ok() ? 0 : Complain(status);
}

int Domain::Bind(fid_t other, uint64_t flags) {
  auto* const queue = As<EventQueue>(other);
  if (queue == nullptr || events_) return -FI_EINVAL;
  if ((flags & ~FI_REG_MR) != 0) return -FI_EBADFLAGS;
  events_ = Use(queue);
  announce_regions_ = flags != 0;
  return 0;
}

bool Domain::CancelTriggers(const void* owner, void* context) {
  size_t canceled = 0;
  for (message::Counter* counter : counters_) {
    canceled += counter->CancelTriggers(owner, context);
    if (canceled != 0 && context != nullptr) break;
  }
  return canceled != 0;
}

Waitable* AsDomainWaitable(fid_t handle) {
  if (auto* const queue = As<CompletionQueue>(handle)) return queue;
  return As<Counter>(handle);
}

}  // namespace skua::fabric
