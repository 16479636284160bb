#include "fabric/endpoint/addressable.h"

#include "fabric/info/names.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

// Programs narrow `caps` after fi_getinfo, and leave those of the halves as they were.
uint64_t CapabilitiesOfHalf(uint64_t whole, uint64_t half) {
  whole = WithImpliedCapabilities(whole == 0 ? FI_MSG | FI_RMA : whole);
  return half == 0 ? whole : WithImpliedCapabilities(half) & whole;
}

}  // namespace

Addressable::Addressable(Domain& domain, const Hints& description, size_t fclass, void* context)
    : Handle(domain, fclass, context),
      format_(FormatOf(description.info)),
      key_(AuthKey::OfEndpoint(description.info, domain.key())),
      transmit_op_flags_(description.transmit.op_flags),
      receive_op_flags_(description.receive.op_flags),
      wanted_(OwnName::Of(description.info)) {}

Addressable::~Addressable() {
  if (!is_guarded_) return;
  const std::lock_guard lock(domain().shared());
  domain().region_guard().RemoveEndpoint(key().id());
}

int Addressable::CheckDescription() {
  if (!key_.ok()) return Complain(key_.status());
  return SetDefaultFlags(transmit_op_flags_, receive_op_flags_);
}

int Addressable::Open() {
  if (const int result = CheckDescription(); result != 0) return result;
  const std::lock_guard lock(domain().shared());
  const absl::Status status = domain().region_guard().AddEndpoint(key().id());
  is_guarded_ = status.ok();
  return is_guarded_ ? 0 : Complain(status);
}

fi_tx_attr Addressable::TransmitAttributes(const Hints& description) {
  fi_tx_attr attributes = description.transmit;
  attributes.caps = CapabilitiesOfHalf(description.info.caps, attributes.caps);
  return attributes;
}

fi_rx_attr Addressable::ReceiveAttributes(const Hints& description) {
  fi_rx_attr attributes = description.receive;
  attributes.caps = CapabilitiesOfHalf(description.info.caps, attributes.caps);
  return attributes;
}

int Addressable::SetName(void* name, size_t size) {
  const std::optional<OwnName> wanted = OwnName::Parse(format_, name, size);
  if (name == nullptr || !wanted) return -FI_EINVAL;
  const std::lock_guard lock(domain().shared());
  if (!address_.empty()) return -FI_EOPBADSTATE;
  wanted_ = wanted;
  return OpenPortOnce();
}

int Addressable::GetName(void* name, size_t* size) {
  const std::lock_guard lock(domain().shared());
  if (const int result = OpenPortOnce(); result != 0) return result;
  if (name_.empty()) {
    const auto chosen = wanted().NameOf(address_, *domain().info().domain_attr);
    if (!chosen.ok()) return Complain(chosen.status());
    name_ = *chosen;
    Publish(name_);
  }
  return CopyName(format_, name_, name, size);
}

int Addressable::OpenPortOnce() try {
  if (!address_.empty()) return 0;
  if (!wanted_)
    return Complain(absl::InvalidArgumentError("src_addr is not a whole address of addr_format"));
  const absl::StatusOr<Address> address = OpenPort(wanted_->wanted());
  if (!address.ok()) return Complain(address.status());
  address_ = *address;
  return 0;
} catch (const std::bad_alloc&) {
  return ComplainOfMemory();
}

absl::StatusOr<std::unique_ptr<message::Endpoint>> Addressable::OpenReliablePort(Address wanted) {
  auto port = domain().shared().core().OpenEndpoint(wanted, {}, nullptr, key().keys());
  if (port.ok() && !takes_neighbours_) (*port)->port().set_host_id(0);
  return port;
}

int Addressable::PermitSharedMemory(bool permitted) {
  if (permitted != takes_neighbours_ && !address_.empty()) return -FI_EOPBADSTATE;
  takes_neighbours_ = permitted;
  return 0;
}

int Addressable::BindOther(fid_t other, uint64_t /*flags*/) {
  if (auto* const vector = As<AddressVector>(other); vector != nullptr && !vector_) {
    if (&vector->domain() != &domain()) return -FI_EDOMAIN;
    vector_ = Use(vector);
  } else if (auto* const queue = As<EventQueue>(other); queue != nullptr && !events_) {
    events_ = Use(queue);
  } else {
    return -FI_EINVAL;
  }
  return 0;
}

}  // namespace skua::fabric
