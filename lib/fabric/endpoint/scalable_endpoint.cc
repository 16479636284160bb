#include "fabric/endpoint/scalable_endpoint.h"

#include <algorithm>

namespace skua::fabric {

class ScalableEndpoint::TransmitContext final : public Handle {
 public:
  TransmitContext(ScalableEndpoint& parent, size_t index, const fi_tx_attr& attributes,
                  void* context)
      : Handle(parent.domain(), FI_CLASS_TX_CTX, context),
        parent_(&parent),
        index_(index),
        flags_(attributes.op_flags),
        tx_(parent.domain(), attributes) {
    SetHalves(&tx_, nullptr);
  }

  ~TransmitContext() override {
    const std::lock_guard lock(domain().shared());
    tx_.Silence();
    tx_.Disable();
    if (opened_) parent_->transmit_taken_[index_] = false;
  }

  int Open() {
    if (const int result = SetDefaultFlags(flags_, 0); result != 0) return result;
    const std::lock_guard lock(domain().shared());
    if (parent_->transmit_taken_[index_]) return -FI_EBUSY;
    parent_->transmit_taken_[index_] = opened_ = true;
    return 0;
  }

  int GetName(void* name, size_t* size) override { return parent_->GetName(name, size); }

 private:
  int BindOther(fid_t other, uint64_t /*flags*/) override { return parent_->BindAgain(other); }

  int Enable() override {
    if (!tx_.reports()) return -FI_ENOCQ;
    if (const int result = tx_.CheckTrafficClass(); result != 0) return result;
    if (const int result = parent_->Enable(); result != 0) return result;
    tx_.Enable(*parent_->port_, *parent_->vector()->table());
    return 0;
  }

  Use<ScalableEndpoint> parent_;
  const size_t index_;
  const uint64_t flags_;
  bool opened_ = false;
  TxContext tx_;
};

class ScalableEndpoint::ReceiveContext final : public Handle {
 public:
  ReceiveContext(ScalableEndpoint& parent, size_t index, uint64_t flags, void* context)
      : Handle(parent.domain(), FI_CLASS_RX_CTX, context),
        parent_(&parent),
        index_(index),
        flags_(flags) {}

  ~ReceiveContext() override {
    if (!opened_) return;
    const std::lock_guard lock(domain().shared());
    slot().rx->Silence();
    if (parent_->port_ != nullptr) parent_->port_->CloseChannel(static_cast<uint32_t>(index_));
    slot() = {};
    domain().shared().core().Kick();
  }

  int Open() {
    const std::lock_guard lock(domain().shared());
    if (slot().taken) return -FI_EBUSY;
    parent_->FillSlot(index_);
    SetHalves(nullptr, slot().rx.get());
    if (const int result = SetDefaultFlags(0, flags_); result != 0) return result;
    slot().taken = opened_ = true;
    return 0;
  }

  int GetName(void* name, size_t* size) override { return parent_->GetName(name, size); }

 private:
  ReceiveSlot& slot() { return parent_->receive_slots_[index_]; }

  int BindOther(fid_t other, uint64_t /*flags*/) override { return parent_->BindAgain(other); }

  int Enable() override {
    RxContext& rx = *slot().rx;
    if (rx.wanted() && !rx.reports()) return -FI_ENOCQ;
    if (const int result = parent_->Enable(); result != 0) return result;
    rx.Enable(parent_->vector()->table());
    return 0;
  }

  Use<ScalableEndpoint> parent_;
  const size_t index_;
  const uint64_t flags_;
  bool opened_ = false;
};

ScalableEndpoint::ScalableEndpoint(Domain& domain, const Hints& description, void* context)
    : Addressable(domain, description, FI_CLASS_SEP, context),
      transmit_attributes_(TransmitAttributes(description)),
      receive_attributes_(ReceiveAttributes(description)),
      transmit_count_(std::max<size_t>(description.endpoint.tx_ctx_cnt, 1)),
      receive_count_(std::max<size_t>(description.endpoint.rx_ctx_cnt, 1)) {}

ScalableEndpoint::~ScalableEndpoint() {
  const std::lock_guard lock(domain().shared());
  if (port_ != nullptr) domain().shared().CloseEndpoint(std::move(port_));
  receive_slots_.clear();
}

int ScalableEndpoint::Open() {
  if (const int result = Addressable::Open(); result != 0) return result;
  if (transmit_count_ > kMaxContexts || receive_count_ > kMaxContexts) return -FI_EINVAL;
  transmit_taken_.resize(transmit_count_);
  receive_slots_.resize(receive_count_);
  const std::lock_guard lock(domain().shared());
  for (size_t index = 0; index < receive_count_; ++index) FillSlot(index);
  return 0;
}

int ScalableEndpoint::OpenTransmitContext(int index, fi_tx_attr* attributes, fid_ep** handle,
                                          void* context) {
  if (static_cast<size_t>(index) >= transmit_count_) return -FI_EINVAL;
  fi_tx_attr merged = transmit_attributes_;
  if (attributes != nullptr) {
    if (const int result = CheckAttributes(*attributes, {}); result != 0) return result;
    merged.op_flags = attributes->op_flags;
    merged.msg_order |= attributes->msg_order;
    if (attributes->tclass != FI_TC_UNSPEC) merged.tclass = attributes->tclass;
  }
  const int result = Create<TransmitContext>(handle, *this, index, merged, context);
  if (result == 0 && attributes != nullptr) *attributes = merged;
  return result;
}

int ScalableEndpoint::OpenReceiveContext(int index, fi_rx_attr* attributes, fid_ep** handle,
                                         void* context) {
  if (static_cast<size_t>(index) >= receive_count_) return -FI_EINVAL;
  fi_rx_attr merged = receive_attributes_;
  if (attributes != nullptr) {
    if (const int result = CheckAttributes({}, *attributes); result != 0) return result;
    merged.op_flags = attributes->op_flags;
  }
  const int result = Create<ReceiveContext>(handle, *this, index, merged.op_flags, context);
  if (result == 0 && attributes != nullptr) *attributes = merged;
  return result;
}

int ScalableEndpoint::Enable() { return vector() == nullptr ? -FI_ENOAV : OpenPortOnce(); }

// Some programs bind the vector to each context, and not to the endpoint.
int ScalableEndpoint::BindAgain(fid_t other) {
  if (As<AddressVector>(other) == nullptr) return -FI_EINVAL;
  return As<AddressVector>(other) == vector() ? 0 : BindOther(other, 0);
}

absl::StatusOr<Address> ScalableEndpoint::OpenPort(Address wanted) {
  auto port = OpenReliablePort(wanted);
  if (!port.ok()) return port.status();
  for (uint32_t index = 0; index < receive_count_; ++index) {
    if (const auto& rx = receive_slots_[index].rx) {
      (*port)->OpenChannel(index, rx->channel());
    }
  }
  port_ = *std::move(port);
  return port_->address();
}

void ScalableEndpoint::FillSlot(size_t index) {
  if (receive_slots_[index].rx != nullptr) return;
  auto rx = std::make_unique<RxContext>(domain(), receive_attributes_, /*datagrams=*/false);
  if (port_ != nullptr) port_->OpenChannel(static_cast<uint32_t>(index), rx->channel());
  receive_slots_[index].rx = std::move(rx);
}

}  // namespace skua::fabric
