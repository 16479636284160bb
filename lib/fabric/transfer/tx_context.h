// The sending half of an endpoint, or one transmit context: where its operations go and report.
//
// Start takes the domain's lock. The other calls need it held.

#ifndef SKUA_FABRIC_TRANSFER_TX_CONTEXT_H_
#define SKUA_FABRIC_TRANSFER_TX_CONTEXT_H_

#include <array>
#include <vector>

#include "datagram/datagram.h"
#include "fabric/address/address_table.h"
#include "fabric/completion/reporting.h"
#include "fabric/errors.h"
#include "fabric/info/attributes.h"
#include "message/endpoint.h"

namespace skua::fabric {

// Not one of libfabric's flags: it marks fi_inject and its kin, which never report a success.
inline constexpr uint64_t kUnreported = uint64_t{1} << 63U;

// The arguments that all outgoing calls have.
struct Call {
  message::Buffers buffers;
  fi_addr_t peer;
  void* context;
  uint64_t flags;
  uint64_t data = 0;
};

class TxContext {
 public:
  // Each has its own counter.
  enum Kind : uint8_t { kSends, kWrites, kReads };

  TxContext(Domain& domain, const fi_tx_attr& attributes);

  bool wanted() const { return (capabilities_ & (FI_SEND | FI_WRITE | FI_READ)) != 0; }
  bool reports() const;

  int BindQueue(CompletionQueue& queue, uint64_t flags) { return binding_.Bind(queue, flags); }
  int BindCounter(Counter& counter, uint64_t flags);

  // The table outlives its use here. A connection has none.
  void Enable(message::Endpoint& port, const AddressTable& table);
  void Enable(datagram::DatagramPort& port, const AddressTable& table);
  void Enable(message::Endpoint& port, Address peer, uint32_t channel);

  // Refuses new operations. It may be called inside a poll.
  void Disconnect() { port_ = nullptr; }

  // Also ends open ones with FI_ECANCELED.
  void Disable();

  // Before a close: nothing is reported from now on.
  void Silence();

  bool Cancel(void* context);
  ssize_t SizeLeft();

  // A verb has a `kKind`, a `Describe` for its completion, and a call that starts the request.
  template <typename Verb>
  [[gnu::always_inline]] ssize_t Start(const Call& call, const Verb& verb) {
    const worker::SharedCore::Guard lock(shared_);
    message::Request request = MakeRequest(call, Verb::kKind);
    if (port_ == nullptr || request.peer.empty() || (call.flags & FI_TRIGGER) != 0) [[unlikely]] {
      return StartUnusual(request, call.flags, verb);
    }
    const Error error = verb(*port_, request);
    if (error != Error::kNone) [[unlikely]] {
      return Refuse(error);
    }
    shared_.core().Kick();
    return 0;
  }

 private:
  [[gnu::always_inline]] message::Request MakeRequest(const Call& call, Kind kind) {
    const uint64_t flags = call.flags;
    return {.peer = table_ != nullptr ? table_->Find(call.peer) : peer_,
            .buffers = call.buffers,
            .target = &targets_[kind],
            .context = call.context,
            .data = call.data,
            .channel = table_ != nullptr ? table_->ContextOf(call.peer) : channel_,
            .level = LevelOf(flags),
            .has_data = (flags & FI_REMOTE_CQ_DATA) != 0,
            .inject = (flags & FI_INJECT) != 0,
            .quiet = (flags & kUnreported) != 0 || binding_.IsQuiet(flags),
            .more = (flags & FI_MORE) != 0,
            .fence = (flags & FI_FENCE) != 0,
            .after_writes = after_writes_[kind]};
  }

  static message::Level LevelOf(uint64_t flags) {
    if ((flags & FI_DELIVERY_COMPLETE) != 0) return message::Level::kDelivery;
    const bool early = (flags & (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)) == FI_INJECT_COMPLETE;
    return early ? message::Level::kInject : message::Level::kTransmit;
  }

  template <typename Verb>
  [[gnu::noinline]] ssize_t StartUnusual(const message::Request& request, uint64_t flags,
                                         const Verb& verb) {
    Completion description{.context = request.context, .peer = request.peer};
    verb.Describe(description);
    if (port_ == nullptr) return SendDatagram(request, flags, description);
    return Defer(request, description, verb);
  }

  using AnyVerb = std::function<Error(message::Endpoint&, const message::Request&)>;

  ssize_t SendDatagram(const message::Request& request, uint64_t flags,
                       const Completion& description);
  ssize_t Defer(const message::Request& request, const Completion& description, AnyVerb verb);
  ssize_t Refuse(Error error);
  void ConnectTargets();

  worker::SharedCore& shared_;
  message::Endpoint* port_ = nullptr;
  const AddressTable* table_ = nullptr;
  QueueBinding binding_;
  std::array<bool, 3> after_writes_;
  std::array<message::CompletionTarget, 3> targets_;
  Address peer_;
  uint32_t channel_ = 0;
  datagram::DatagramPort* datagram_port_ = nullptr;
  Domain& domain_;
  const uint64_t capabilities_;
  std::array<Use<Counter>, 3> counters_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_TRANSFER_TX_CONTEXT_H_
