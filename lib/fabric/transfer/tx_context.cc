#include "fabric/transfer/tx_context.h"

#include <algorithm>

#include "fabric/info/flags.h"
#include "fabric/info/traffic_class.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

// A context with no class of its own has its domain's.
std::optional<message::TrafficClass> ChooseTrafficClass(const Domain& domain, uint32_t tclass) {
  const fi_domain_attr* attributes = domain.info().domain_attr;
  if (tclass == FI_TC_UNSPEC && attributes != nullptr) tclass = attributes->tclass;
  return DecodeTrafficClass(tclass);
}

}  // namespace

TxContext::TxContext(Domain& domain, const fi_tx_attr& attributes, const SizeLimits& limits)
    : shared_(domain.shared()),
      after_writes_{(attributes.msg_order & FI_ORDER_SAW) != 0,
                    (attributes.msg_order & (FI_ORDER_WAW | FI_ORDER_RMA_WAW)) != 0,
                    (attributes.msg_order & (FI_ORDER_RAW | FI_ORDER_RMA_RAW)) != 0},
      traffic_(ChooseTrafficClass(domain, attributes.tclass)),
      domain_(domain),
      capabilities_(attributes.caps),
      has_own_class_(attributes.tclass != FI_TC_UNSPEC),
      limits_(limits) {}

bool TxContext::reports() const {
  return binding_.queue || counters_[kSends] || counters_[kWrites] || counters_[kReads];
}

int TxContext::CheckTrafficClass() const {
  if (traffic_) return 0;
  return Complain(absl::InvalidArgumentError(
      "tclass is neither an FI_TC_ label nor fi_tc_dscp_set of 0 to 63"));
}

int TxContext::BindCounter(Counter& counter, uint64_t flags) {
  constexpr std::array<uint64_t, 3> kFlags = {FI_SEND, FI_WRITE, FI_READ};
  for (const Kind kind : {kSends, kWrites, kReads}) {
    if ((flags & kFlags[kind]) == 0) continue;
    if (const int result = BindCounterTo(counters_[kind], counter); result != 0) return result;
    if (is_reporting_) targets_[kind].counter = &counter.value();
  }
  return 0;
}

void TxContext::InheritTrafficClass(uint32_t tclass) {
  if (!has_own_class_) traffic_ = ChooseTrafficClass(domain_, tclass);
}

void TxContext::Prepare(const AddressTable* table) {
  table_ = table;
  is_wary_ = limits_.is_lowered() || (table != nullptr && table->is_shared());
  is_reporting_ = true;
  for (const Kind kind : {kSends, kWrites, kReads}) {
    targets_[kind].queue = binding_.queue ? &binding_.queue->LaneForTransmits() : nullptr;
    targets_[kind].counter = ValueOf(counters_[kind]);
  }
}

void TxContext::Enable(message::Endpoint& port, const AddressTable& table) {
  if (!wanted()) return;
  Prepare(&table);
  port_ = &port;
  if (traffic_ == message::TrafficClass() && !is_wary_) addressed_port_ = port_;
}

void TxContext::Enable(datagram::DatagramPort& port, const AddressTable& table) {
  if (!wanted()) return;
  Prepare(&table);
  datagram_port_ = &port;
}

void TxContext::Enable(message::Endpoint& port, Address peer, uint32_t channel) {
  if (!wanted()) return;
  Prepare(nullptr);
  port_ = &port;
  peer_ = peer;
  channel_ = channel;
}

void TxContext::Disable() {
  Disconnect();
  datagram_port_ = nullptr;
  table_ = nullptr;
  domain_.CancelTriggers(this);
  if (std::ranges::any_of(targets_, &message::CompletionTarget::open)) shared_.Release(targets_);
}

void TxContext::Silence() {
  is_reporting_ = false;
  for (message::CompletionTarget& target : targets_) {
    target.queue = nullptr;
    target.counter = nullptr;
  }
  domain_.CancelTriggers(this);
}

bool TxContext::Cancel(void* context) {
  if (domain_.CancelTriggers(this, context)) return true;
  return port_ != nullptr &&
         std::ranges::any_of(targets_, [&](const message::CompletionTarget& target) {
           return port_->Cancel(target, context);
         });
}

// The engine's limit is per stream, so this is a floor.
ssize_t TxContext::SizeLeft() {
  if (datagram_port_ != nullptr) return static_cast<ssize_t>(datagram_port_->SendRoom());
  if (port_ == nullptr) return wanted() ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP;
  size_t left = message::kMaxQueuedPerPeer;
  for (const message::CompletionTarget& target : targets_) left -= std::min(left, target.open);
  return static_cast<ssize_t>(left);
}

ssize_t TxContext::SendDatagram(const message::Request& request, uint64_t flags,
                                const Completion& description) {
  if (awaits_peer_) return -FI_EAGAIN;
  if (datagram_port_ == nullptr) return wanted() ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP;
  if (description.operation != Operation::kSend || description.tagged) return -FI_EOPNOTSUPP;
  if ((flags & kReliableTransmitFlags) != 0) return -FI_EBADFLAGS;
  if (request.peer.empty()) return -FI_EINVAL;
  return ReturnCode(datagram_port_->Send(request, shared_.core().Now()));
}

ssize_t TxContext::Defer(const message::Request& request, const Completion& description,
                         AnyVerb verb) {
  // An injected buffer is free once the call returns, and a triggered one is read later.
  if (request.peer.empty() || request.inject || request.buffers.size() > kMaxSegments) {
    return -FI_EINVAL;
  }
  std::vector<iovec> buffers(request.buffers.begin(), request.buffers.end());
  auto start = [this, later = request, buffers = std::move(buffers),
                verb = std::move(verb)]() mutable {
    later.buffers = buffers;
    later.forced = true;
    return port_ != nullptr ? verb(*port_, later) : Error::kPeerClosed;
  };
  return DeferToTrigger(domain_, this, *request.target, description, std::move(start));
}

[[gnu::noinline]] ssize_t TxContext::Refuse(int code) {
  if (code != FI_EAGAIN) {
    shared_.core().Flush();
    return -code;
  }
  shared_.Poll();  // A caller that only retries must still make progress.
  return shared_.engine().stopped() ? -FI_ENOMEM : -FI_EAGAIN;
}

}  // namespace skua::fabric
