#include "fabric/domain_ops.h"

#include "fabric/address/address_vector.h"
#include "fabric/completion/completion_queue.h"
#include "fabric/completion/counter.h"
#include "fabric/completion/poll_set.h"
#include "fabric/domain/domain.h"
#include "fabric/endpoint/connected_endpoint.h"
#include "fabric/endpoint/datagram_endpoint.h"
#include "fabric/endpoint/reliable_endpoint.h"
#include "fabric/endpoint/scalable_endpoint.h"
#include "fabric/endpoint/shared_context.h"
#include "fabric/memory/memory_region.h"
#include "fabric/transfer/operations.h"

namespace skua::fabric {
namespace {

template <typename T, typename Attributes>
int OpenWith(Domain& domain, Attributes* attributes, typename T::Fid** handle, void* context) {
  return Create<T>(handle, domain, attributes != nullptr ? *attributes : Attributes{}, context);
}

int OpenAddressVector(Domain& domain, fi_av_attr* attributes, fid_av** vector, void* context) {
  const int result = OpenWith<AddressVector>(domain, attributes, vector, context);
  if (result == 0 && attributes != nullptr) Downcast<AddressVector>(*vector).FillIn(*attributes);
  return result;
}

int OpenSharedTransmitContext(Domain& domain, fi_tx_attr* attributes, fid_stx** shared,
                              void* context) {
  Hints description(0, &domain.info());
  description.transmit = attributes != nullptr ? *attributes : fi_tx_attr{};
  description.receive = {};
  const int result = CheckAttributes(description);
  return result != 0 ? result
                     : OpenWith<SharedTransmitContext>(domain, attributes, shared, context);
}

int OpenSharedReceiveContext(Domain& domain, fi_rx_attr* attributes, fid_ep** shared,
                             void* context) {
  const int result = attributes != nullptr ? CheckAttributes({}, *attributes) : 0;
  return result != 0 ? result : OpenWith<SharedReceiveContext>(domain, attributes, shared, context);
}

bool DescribesEndpoint(const fi_info* info) { return info != nullptr && info->ep_attr != nullptr; }

int OpenEndpoint(Domain& domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (!DescribesEndpoint(info)) return -FI_EINVAL;
  const Hints description(domain.fabric().api_version, info);
  if (const int result = CheckAttributes(description); result != 0) return result;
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
  const Hints description(domain.fabric().api_version, info);
  if (const int result = CheckAttributes(description); result != 0) return result;
  return Create<ScalableEndpoint>(endpoint, domain, description, context);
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
                            .stx_ctx = kEntry<&OpenSharedTransmitContext>,
                            .srx_ctx = kEntry<&OpenSharedReceiveContext>,
                            .query_atomic = kEntry<&QueryAtomic>,
                            .query_collective = kUnsupported,
                            .endpoint2 = kEntry<&OpenEndpointWithFlags>};

}  // namespace

int OpenDomain(Fabric& fabric, fi_info* info, fid_domain** domain, void* context) {
  if (info == nullptr || info->domain_attr == nullptr) return -FI_EINVAL;
  if (const absl::Status status = CheckAuthKeys(*info); !status.ok()) return Complain(status);
  return Create<Domain>(domain, fabric, *info, domain_ops, registration_ops, context);
}

}  // namespace skua::fabric
