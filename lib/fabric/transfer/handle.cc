#include "fabric/transfer/handle.h"

#include <rdma/fi_cm.h>

#include "fabric/transfer/operations.h"

namespace skua::fabric {
namespace {

fi_ops_ep handle_ops = {.size = sizeof(fi_ops_ep),
                        .cancel = kEntry<&Handle::Cancel>,
                        .getopt = kEntry<&Handle::GetOption>,
                        .setopt = kEntry<&Handle::SetOption>,
                        .tx_ctx = kEntry<&Handle::OpenTransmitContext>,
                        .rx_ctx = kEntry<&Handle::OpenReceiveContext>,
                        .rx_size_left = kEntry<&Handle::ReceiveSizeLeft>,
                        .tx_size_left = kEntry<&Handle::TransmitSizeLeft>};

fi_ops_cm handle_connection_ops = {.size = sizeof(fi_ops_cm),
                                   .setname = kEntry<&Handle::SetName>,
                                   .getname = kEntry<&Handle::GetName>,
                                   .getpeer = kEntry<&Handle::GetPeer>,
                                   .connect = kEntry<&Handle::Connect>,
                                   .listen = kUnsupported,
                                   .accept = kEntry<&Handle::Accept>,
                                   .reject = kUnsupported,
                                   .shutdown = kEntry<&Handle::Shutdown>,
                                   .join = kUnsupported};

fi_ops_collective collective_ops = {sizeof(fi_ops_collective),
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported,
                                    kUnsupported};

}  // namespace

// The same halves with other default flags.
class Handle::Alias final : public Handle {
 public:
  Alias(Handle& original, uint64_t flags)
      : Handle(original.domain(), original.fid.fclass, original.fid.context),
        original_(&original),
        flags_(flags) {
    SetHalves(original.tx_, original.rx_);
    transmit_flags_ = original.transmit_flags_;
    receive_flags_ = original.receive_flags_;
    enabled_ = is_alias_ = true;
  }

  int Open() { return SetFlags(flags_); }
  int GetName(void* name, size_t* size) override { return original_->GetName(name, size); }
  int GetPeer(void* name, size_t* size) override { return original_->GetPeer(name, size); }

 private:
  bool is_reliable() const override { return original_->is_reliable(); }
  int Enable() override { return 0; }

  Use<Handle> original_;
  const uint64_t flags_;
};

Handle::Handle(Domain& domain, size_t fclass, void* context)
    : fid_ep{.fid = MakeFid<Handle>(fclass, context),
             .ops = &handle_ops,
             .cm = &handle_connection_ops,
             .msg = &message_ops,
             .rma = &rma_ops,
             .tagged = &tagged_ops,
             .atomic = &atomic_ops,
             .collective = &collective_ops},
      domain_(&domain) {}

int Handle::SetDefaultFlags(uint64_t transmit, uint64_t receive) {
  if (!CanTransmitByDefault(transmit, is_reliable()) ||
      !CanReceiveByDefault(receive, is_reliable())) {
    return -FI_EBADFLAGS;
  }
  transmit_flags_ = transmit & ~kDescriptiveFlags;
  receive_flags_ = tagged_receive_flags_ = receive & ~kDescriptiveFlags;
  if (rx_ == nullptr || !rx_->has_tagged_multi_receive()) tagged_receive_flags_ &= ~FI_MULTI_RECV;
  return 0;
}

[[gnu::noinline]] ssize_t Handle::Refuse(int code) {
  const std::lock_guard lock(domain_->shared());
  return tx_ != nullptr ? tx_->Refuse(code) : -code;
}

int Handle::Bind(fid_t other, uint64_t flags) {
  const std::lock_guard lock(domain_->shared());
  if (is_alias_) return -FI_EOPBADSTATE;
  if (auto* const counter = As<Counter>(other)) return BindCounter(*counter, flags);
  if (enabled_) return BindLate(other, flags);
  if (auto* const queue = As<CompletionQueue>(other)) return BindQueue(*queue, flags);
  return IsPlainBinding(flags) ? BindOther(other, flags) : -FI_EBADFLAGS;
}

int Handle::BindQueue(CompletionQueue& queue, uint64_t flags) {
  if (&queue.domain() != domain_.get()) return -FI_EDOMAIN;
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0) return -FI_EBADFLAGS;
  // A context has one direction, which goes without saying.
  const bool transmit = tx_ != nullptr && (rx_ == nullptr || flags & FI_TRANSMIT);
  const bool receive = rx_ != nullptr && (tx_ == nullptr || flags & FI_RECV);
  if (!transmit && !receive) return -FI_EBADFLAGS;
  const int result = transmit ? tx_->BindQueue(queue, flags) : 0;
  return result == 0 && receive ? rx_->BindQueue(queue, flags) : result;
}

int Handle::BindCounter(Counter& counter, uint64_t flags) {
  constexpr uint64_t kOutgoing = FI_SEND | FI_WRITE | FI_READ;
  constexpr uint64_t kIncoming = FI_RECV | FI_REMOTE_WRITE | FI_REMOTE_READ;
  if (&counter.domain() != domain_.get()) return -FI_EDOMAIN;
  if (!Within(flags, kOutgoing | kIncoming)) return -FI_EBADFLAGS;
  if (tx_ == nullptr && rx_ == nullptr) return -FI_EINVAL;
  const uint64_t possible = (tx_ != nullptr ? kOutgoing : 0) | (rx_ != nullptr ? kIncoming : 0);
  if (flags != 0 && (flags & possible) == 0) return -FI_EBADFLAGS;
  const int result = tx_ != nullptr ? tx_->BindCounter(counter, flags) : 0;
  return result == 0 && rx_ != nullptr ? rx_->BindCounter(counter, flags) : result;
}

int Handle::Control(int command, void* argument) {
  if (command == FI_ENABLE) {
    const std::lock_guard lock(domain_->shared());
    return EnableOnce();
  }
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG && command != FI_ALIAS) {
    return -FI_ENOSYS;
  }
  if (argument == nullptr) return -FI_EINVAL;
  if (command == FI_GETOPSFLAG) return GetFlags(*static_cast<uint64_t*>(argument));
  if (command == FI_SETOPSFLAG) return SetFlags(*static_cast<uint64_t*>(argument));
  const auto& request = *static_cast<const struct fi_alias*>(argument);
  fid_ep* alias = nullptr;
  const int result = Create<Alias>(&alias, *this, request.flags);
  if (result == 0) *request.fid = &alias->fid;
  return result;
}

int Handle::EnableOnce() {
  const int result = enabled_ ? 0 : Enable();
  enabled_ = result == 0;
  return result;
}

int Handle::GetFlags(uint64_t& flags) const {
  const uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
  if (direction != FI_TRANSMIT && direction != FI_RECV) return -FI_EINVAL;
  flags = direction == FI_TRANSMIT ? transmit_flags_ : receive_flags_;
  return 0;
}

int Handle::SetFlags(uint64_t flags) {
  const uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
  if (direction != FI_TRANSMIT && direction != FI_RECV) return -FI_EINVAL;
  return direction == FI_TRANSMIT ? SetDefaultFlags(flags, receive_flags_)
                                  : SetDefaultFlags(transmit_flags_, flags);
}

// An operation that is too far along to cancel ends as it would have.
ssize_t Handle::Cancel(void* context) {
  if (context == nullptr) return -FI_EINVAL;
  const std::lock_guard lock(domain_->shared());
  const bool canceled = rx_ != nullptr && rx_->Cancel(context);
  if (!canceled && tx_ != nullptr) tx_->Cancel(context);
  domain_->shared().core().Kick();
  return 0;
}

int Handle::GetOption(int level, int name, void* value, size_t* size) {
  if (level != FI_OPT_ENDPOINT) return -FI_ENOPROTOOPT;
  if (name == FI_OPT_CM_DATA_SIZE) {
    return GiveSizeOption(cm::kMaxConnectionDataBytes, value, size);
  }
  const std::lock_guard lock(domain_->shared());
  if (SizeLimits::IsOption(name)) {
    if (tx_ != nullptr) return GiveSizeOption(tx_->limits().Get(name), value, size);
    if (fid.fclass == FI_CLASS_SEP) return GiveSizeOption(SizeLimits().Get(name), value, size);
  }
  if (name != FI_OPT_MIN_MULTI_RECV || rx_ == nullptr) return -FI_ENOPROTOOPT;
  return GiveSizeOption(rx_->min_multi_receive(), value, size);
}

int Handle::SetOption(int level, int name, const void* value, size_t size) {
  if (level == FI_OPT_ENDPOINT && name == kOptionSharedMemory) {
    if (value == nullptr || size != sizeof(bool)) return -FI_EINVAL;
    const std::lock_guard lock(domain_->shared());
    return PermitSharedMemory(*static_cast<const uint8_t*>(value) != 0);
  }
  const bool is_limit = SizeLimits::IsOption(name) && tx_ != nullptr;
  const bool is_minimum = name == FI_OPT_MIN_MULTI_RECV && rx_ != nullptr;
  if (level != FI_OPT_ENDPOINT || !(is_limit || is_minimum)) return -FI_ENOPROTOOPT;
  if (value == nullptr || size != sizeof(size_t)) return -FI_EINVAL;
  const size_t bytes = *static_cast<const size_t*>(value);
  const std::lock_guard lock(domain_->shared());
  if (is_minimum) {
    rx_->set_min_multi_receive(bytes);
    return 0;
  }
  if (enabled_) return -FI_EOPBADSTATE;
  return tx_->limits().Set(name, bytes) ? 0 : -FI_EINVAL;
}

ssize_t Handle::TransmitSizeLeft() {
  const std::lock_guard lock(domain_->shared());
  return tx_ != nullptr ? tx_->SizeLeft() : -FI_EOPNOTSUPP;
}

ssize_t Handle::ReceiveSizeLeft() {
  const std::lock_guard lock(domain_->shared());
  return rx_ != nullptr ? rx_->SizeLeft() : -FI_EOPNOTSUPP;
}

int GiveSizeOption(size_t option, void* value, size_t* size) {
  if (value == nullptr || size == nullptr) return -FI_EINVAL;
  if (std::exchange(*size, sizeof option) < sizeof option) return -FI_ETOOSMALL;
  *static_cast<size_t*>(value) = option;
  return 0;
}

}  // namespace skua::fabric
