// The sending half of an endpoint, or one transmit context: where its operations go and report.
//
// Start and TryStart take the domain's lock. The other calls need it held.

#ifndef SKUA_FABRIC_TRANSFER_TX_CONTEXT_H_
#define SKUA_FABRIC_TRANSFER_TX_CONTEXT_H_

#include <array>
#include <optional>
#include <vector>

#include "base/likely.h"
#include "datagram/datagram.h"
#include "fabric/address/address_table.h"
#include "fabric/completion/reporting.h"
#include "fabric/errors.h"
#include "fabric/info/attributes.h"
#include "fabric/transfer/size_limits.h"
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

  TxContext(Domain& domain, const fi_tx_attr& attributes, const SizeLimits& limits = {});

  bool wanted() const { return (capabilities_ & (FI_SEND | FI_WRITE | FI_READ)) != 0; }
  bool reports() const;
  int CheckTrafficClass() const;
  message::TrafficClass traffic() const { return traffic_.value_or(message::TrafficClass()); }

  int BindQueue(CompletionQueue& queue, uint64_t flags) { return binding_.Bind(queue, flags); }

  // Also once it is enabled: the counter then has what ends from now on.
  int BindCounter(Counter& counter, uint64_t flags);

  // Before it is enabled: the class of a shared context, which one of its own goes before.
  void InheritTrafficClass(uint32_t tclass);

  // Changed only before it is enabled.
  SizeLimits& limits() { return limits_; }

  // The table outlives its use here. A connection has none.
  void Enable(message::Endpoint& port, const AddressTable& table);
  void Enable(datagram::DatagramPort& port, const AddressTable& table);
  void Enable(message::Endpoint& port, Address peer, uint32_t channel);

  // For a connection that is accepted but not yet made: operations are to be tried again.
  void AwaitPeer() { awaits_peer_ = wanted(); }

  // Refuses new operations. It may be called inside a poll.
  void Disconnect() {
    port_ = addressed_port_ = nullptr;
    awaits_peer_ = false;
  }

  // Also ends open ones with FI_ECANCELED.
  void Disable();

  // Before a close: nothing is reported from now on.
  void Silence();

  bool Cancel(void* context);
  ssize_t SizeLeft();

  // The result of a call that fails. What FI_MORE held back for that call leaves now.
  ssize_t Refuse(int code);

  // A verb has a `kKind`, a `Describe` for its completion, and a call that starts the request. One
  // that can be small also has a `DraftOf`.
  template <typename Verb>
  [[gnu::flatten, gnu::noinline]] ssize_t Start(const Call& call, const Verb& verb) {
    const worker::SharedCore::Guard lock(shared_);
    if (SKUA_UNLIKELY(is_wary_) && !Admits(call, verb)) return Refuse(FI_EMSGSIZE);
    message::Request request =
        table_ != nullptr
            ? MakeRequest(call, Verb::kKind, table_->Find(call.peer), table_->ContextOf(call.peer))
            : MakeRequest(call, Verb::kKind, peer_, channel_);
    request.traffic = traffic();
    request.bound = table_ == nullptr;
    if (SKUA_UNLIKELY(port_ == nullptr || request.peer.empty() || (call.flags & FI_TRIGGER) != 0)) {
      return StartUnusual(message::Request(request), call.flags, verb);
    }
    if constexpr (requires { verb.DraftOf(request); }) {
      if (port_->TryStart(verb.DraftOf(request), shared_.core().clock())) return 0;
    }
    return StartLarge(message::Request(request), verb);
  }

  // The commonest case of that, with all else folded away: a small operation to a plain address,
  // by the thread that has the domain to itself, with no flags but constants and FI_COMPLETION. It
  // does nothing in any other case. It never throws, since a success at once needs a flag.
  template <typename Verb>
  [[gnu::always_inline]] bool TryStart(const Call& call, const Verb& verb) {
    worker::SharedCore& shared = shared_;
    if (!shared.TryLockQuickly()) return false;
    const bool started =
        SKUA_LIKELY(addressed_port_ != nullptr && table_->IsPlain(call.peer)) &&
        addressed_port_->TryStart(
            verb.DraftOf(MakeRequest(call, Verb::kKind, table_->At(call.peer), /*channel=*/0)),
            shared.core().clock());
    shared.UnlockQuickly();
    return started;
  }

 private:
  [[gnu::always_inline]] message::Request MakeRequest(const Call& call, Kind kind, Address peer,
                                                      uint32_t channel) {
    const uint64_t flags = call.flags;
    return {.peer = peer,
            .buffers = call.buffers,
            .target = &targets_[kind],
            .context = call.context,
            .data = call.data,
            .channel = channel,
            .level = LevelOf(flags),
            .has_data = (flags & FI_REMOTE_CQ_DATA) != 0,
            .inject = (flags & FI_INJECT) != 0,
            .quiet = (flags & kUnreported) != 0 || binding_.IsQuiet(flags),
            .more = (flags & FI_MORE) != 0,
            .fence = (flags & FI_FENCE) != 0,
            .after_writes = after_writes_[kind]};
  }

  static message::Level LevelOf(uint64_t flags) {
    if ((flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)) != 0) {
      return (flags & FI_MATCH_COMPLETE) != 0 ? message::Level::kMatch : message::Level::kDelivery;
    }
    // The end of a fenced send says that the buffers of all earlier ones are free too.
    const bool early =
        (flags & (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_FENCE)) == FI_INJECT_COMPLETE;
    return early ? message::Level::kInject : message::Level::kTransmit;
  }

  // Also brings a shared table up to date.
  template <typename Verb>
  [[gnu::noinline]] bool Admits(const Call& call, const Verb& verb) {
    if (table_ != nullptr) table_->Refresh();
    Completion description;
    verb.Describe(description);
    return !limits_.is_lowered() || limits_.Admits(description, call.buffers, call.flags);
  }

  template <typename Verb>
  [[gnu::noinline]] ssize_t StartLarge(const message::Request& request, const Verb& verb) {
    const Error error = verb(*port_, request);
    if (error != Error::kNone) return Refuse(ErrorCode(error));
    shared_.core().Kick();
    return 0;
  }

  template <typename Verb>
  [[gnu::noinline]] ssize_t StartUnusual(const message::Request& request, uint64_t flags,
                                         const Verb& verb) {
    Completion description{.context = request.context, .peer = request.peer};
    verb.Describe(description);
    const ssize_t result = port_ == nullptr ? SendDatagram(request, flags, description)
                                            : Defer(request, description, verb);
    return result == 0 ? 0 : Refuse(static_cast<int>(-result));
  }

  using AnyVerb = std::function<Error(message::Endpoint&, const message::Request&)>;

  ssize_t SendDatagram(const message::Request& request, uint64_t flags,
                       const Completion& description);
  ssize_t Defer(const message::Request& request, const Completion& description, AnyVerb verb);
  void Prepare(const AddressTable* table);

  worker::SharedCore& shared_;
  message::Endpoint* port_ = nullptr;
  message::Endpoint* addressed_port_ = nullptr;  // The same, if TryStart may use it.
  const AddressTable* table_ = nullptr;
  QueueBinding binding_;
  std::array<bool, 3> after_writes_;
  std::array<message::CompletionTarget, 3> targets_;
  Address peer_;
  uint32_t channel_ = 0;
  std::optional<message::TrafficClass> traffic_;
  bool is_wary_ = false;  // Each call needs Admits.
  datagram::DatagramPort* datagram_port_ = nullptr;
  Domain& domain_;
  const uint64_t capabilities_;
  const bool has_own_class_;
  bool awaits_peer_ = false;
  bool is_reporting_ = false;  // Its targets follow its bindings.
  SizeLimits limits_;
  std::array<Use<Counter>, 3> counters_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_TRANSFER_TX_CONTEXT_H_
