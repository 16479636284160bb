#include "fabric/endpoint/endpoint.h"

#include "fabric/info/traffic_class.h"

namespace skua::fabric {
namespace {

SizeLimits LimitsOf(const Hints& description) {
  const fi_ep_attr& endpoint = description.endpoint;
  if (endpoint.type != FI_EP_DGRAM) return {};
  const bool has_prefix = (description.info.mode & FI_MSG_PREFIX) != 0;
  return {endpoint.max_msg_size, has_prefix ? endpoint.msg_prefix_size : 0};
}

}  // namespace

Endpoint::Endpoint(Domain& domain, const Hints& description, void* context)
    : Addressable(domain, description, FI_CLASS_EP, context),
      tx_(domain, TransmitAttributes(description), LimitsOf(description)) {
  const std::lock_guard lock(domain.shared());
  rx_.emplace(domain, ReceiveAttributes(description), description.endpoint.type == FI_EP_DGRAM);
  SetHalves(&tx_, &*rx_);
}

Endpoint::~Endpoint() {
  const std::lock_guard lock(domain().shared());
  tx_.Silence();
  tx_.Disable();
  rx_.reset();
}

int Endpoint::Prepare(bool needs_vector) {
  if (needs_vector && vector() == nullptr) return -FI_ENOAV;
  if ((tx_.wanted() && !tx_.reports()) || (rx_->wanted() && !rx_->reports())) {
    return -FI_ENOCQ;
  }
  if (const int result = tx_.CheckTrafficClass(); result != 0) return result;
  if (const int result = OpenPortOnce(); result != 0) return result;
  rx_->Enable(needs_vector ? vector()->table() : nullptr);
  return 0;
}

int Endpoint::ShareTransmits(SharedTransmitContext& context) {
  if (&context.domain() != &domain()) return -FI_EDOMAIN;
  if (shares_transmits_) return -FI_EINVAL;
  const int result = SetDefaultFlags(transmit_flags() | context.flags(), receive_flags());
  shares_transmits_ = result == 0;
  return result;
}

// Sandia OpenSHMEM binds its shared context after fi_enable, and closes it before the endpoint.
int Endpoint::BindLate(fid_t other, uint64_t flags) {
  auto* const context = As<SharedTransmitContext>(other);
  if (context == nullptr) return -FI_EOPBADSTATE;
  if (!IsPlainBinding(flags)) return -FI_EBADFLAGS;
  if (context->tclass() != FI_TC_UNSPEC && DecodeTrafficClass(context->tclass()) != tx_.traffic()) {
    return -FI_EOPBADSTATE;  // Another class is another stream, which would break the order.
  }
  return ShareTransmits(*context);
}

int Endpoint::BindOther(fid_t other, uint64_t flags) {
  if (auto* const context = As<SharedTransmitContext>(other)) {
    if (const int result = ShareTransmits(*context); result != 0) return result;
    shared_transmit_ = Use(context);
    tx_.InheritTrafficClass(context->tclass());
    return 0;
  }
  if (auto* const context = dynamic_cast<SharedReceiveContext*>(As<Handle>(other))) {
    if (&context->domain() != &domain()) return -FI_EDOMAIN;
    const int result = rx_->ShareFrom(context->rx());
    if (result == 0) shared_receive_ = Use(context);
    return result;
  }
  return Addressable::BindOther(other, flags);
}

}  // namespace skua::fabric
