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
    SetDefaultFlags(original.transmit_flags_, original.receive_flags_);
    enabled_ = true;  // Bindings go through the original.
  }

  int Open() { return SetFlags(flags_); }
  int GetName(void* name, size_t* size) override { return original_->GetName(name, size); }
  int GetPeer(void* name, size_t* size) override { return original_->GetPeer(name, size); }

 private:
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

void Handle::SetDefaultFlags(uint64_t transmit, uint64_t receive) {
  transmit_flags_ = transmit & kDefaultableTransmitFlags;
  receive_flags_ = receive & kDefaultableReceiveFlags;
}

int Handle::Bind(fid_t other, uint64_t flags) {
  const std::lock_guard lock(domain_->shared());
  if (enabled_) return -FI_EOPBADSTATE;
  if (auto* const queue = As<CompletionQueue>(other)) return BindQueue(*queue, flags);
  if (auto* const counter = As<Counter>(other)) return BindCounter(*counter, flags);
  return BindOther(other, flags);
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
  constexpr uint64_t kEvents =
      FI_SEND | FI_WRITE | FI_READ | FI_RECV | FI_REMOTE_WRITE | FI_REMOTE_READ;
  if (&counter.domain() != domain_.get()) return -FI_EDOMAIN;
  if ((flags & ~kEvents) != 0) return -FI_EBADFLAGS;
  if (tx_ == nullptr && rx_ == nullptr) return -FI_EINVAL;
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
  const bool transmit = direction == FI_TRANSMIT;
  flags &= ~direction;
  const uint64_t allowed = transmit ? kDefaultableTransmitFlags : kDefaultableReceiveFlags;
  if ((flags & ~(allowed | FI_TRIGGER)) != 0) return -FI_EBADFLAGS;
  (transmit ? transmit_flags_ : receive_flags_) = flags;
  return 0;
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
  if (name != FI_OPT_MIN_MULTI_RECV || rx_ == nullptr) return -FI_ENOPROTOOPT;
  const std::lock_guard lock(domain_->shared());
  return GiveSizeOption(rx_->min_multi_receive(), value, size);
}

int Handle::SetOption(int level, int name, const void* value, size_t size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV || rx_ == nullptr) {
    return -FI_ENOPROTOOPT;
  }
  if (value == nullptr || size != sizeof(size_t)) return -FI_EINVAL;
  const std::lock_guard lock(domain_->shared());
  rx_->set_min_multi_receive(*static_cast<const size_t*>(value));
  return 0;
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
