#include "fabric/endpoint/endpoint.h"

namespace skua::fabric {

Endpoint::Endpoint(Domain& domain, const Hints& description, void* context)
    : Addressable(domain, description, FI_CLASS_EP, context),
      tx_(domain, TransmitAttributes(description)) {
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

int Endpoint::BindOther(fid_t other, uint64_t flags) {
  if (auto* const context = As<SharedTransmitContext>(other)) {
    if (&context->domain() != &domain()) return -FI_EDOMAIN;
    if (shared_transmit_) return -FI_EINVAL;
    shared_transmit_ = Use(context);
    SetDefaultFlags(transmit_flags() | context->flags(), receive_flags());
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
