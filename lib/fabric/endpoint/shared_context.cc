#include "fabric/endpoint/shared_context.h"

#include "fabric/info/attributes.h"
#include "fabric/info/traffic_class.h"

namespace skua::fabric {
namespace {

fi_ops_ep shared_transmit_ops = {sizeof(fi_ops_ep), kUnsupported, kUnsupported, kUnsupported,
                                 kUnsupported,      kUnsupported, kUnsupported, kUnsupported};

}  // namespace

SharedTransmitContext::SharedTransmitContext(Domain& domain, const fi_tx_attr& attributes,
                                             void* context)
    : fid_stx{.fid = MakeFid<SharedTransmitContext>(FI_CLASS_STX_CTX, context),
              .ops = &shared_transmit_ops},
      domain_(&domain),
      flags_(attributes.op_flags),
      tclass_(attributes.tclass) {}

int SharedTransmitContext::Open() const {
  if (!CanTransmitByDefault(flags_, /*reliable=*/true)) return -FI_EBADFLAGS;
  return DecodeTrafficClass(tclass_) ? 0 : -FI_EINVAL;
}

SharedReceiveContext::SharedReceiveContext(Domain& domain, fi_rx_attr attributes, void* context)
    : Handle(domain, FI_CLASS_SRX_CTX, context), flags_(attributes.op_flags) {
  attributes.caps = (attributes.caps == 0 ? domain.info().caps : attributes.caps) | FI_RECV;
  const std::lock_guard lock(domain.shared());
  rx_.emplace(domain, attributes, !is_reliable());
  rx_->Enable(nullptr);
  SetHalves(nullptr, &*rx_);
}

bool SharedReceiveContext::is_reliable() const {
  const fi_ep_attr* const endpoint = domain().info().ep_attr;
  return endpoint == nullptr || endpoint->type != FI_EP_DGRAM;
}

SharedReceiveContext::~SharedReceiveContext() {
  const std::lock_guard lock(domain().shared());
  rx_.reset();
}

}  // namespace skua::fabric
