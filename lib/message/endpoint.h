// A port and its peers: the calls that start operations.
//
// Peers are named by address, and connect on first use. A call that returns kNone has started an
// operation that ends exactly once, through its target; any other result has started nothing.
//
// A small operation to a peer that has room is logged right here, inline in its caller, where most
// of its flags are constants.

#ifndef SKUA_MESSAGE_ENDPOINT_H_
#define SKUA_MESSAGE_ENDPOINT_H_

#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "message/endpoint_core.h"
#include "message/engine.h"
#include "message/request.h"
#include "message/send/draft.h"

namespace skua::message {

class Endpoint : public base::ListNode<Endpoint> {
 public:
  static absl::StatusOr<std::unique_ptr<Endpoint>> Open(Engine& engine, Device& device,
                                                        Address wanted);

  // Abrupt, like a killed process: sends nothing, ends open operations with kCanceled and closes
  // every channel.
  ~Endpoint() = default;

  // A graceful close: call it between polls until it returns true, or patience runs out. It lets
  // what was sent be acknowledged, and then takes leave of each peer.
  bool StepClose(base::Time now) { return core_.StepClose(now); }

  Address address() const { return core_.address(); }

  // Operations for a channel that is not open fail at their sender. Requests name channel 0 unless
  // told otherwise. Closing one drops its unexpected messages, and cancels receives in progress.
  void OpenChannel(uint32_t id, Channel& channel) { core_.OpenChannel(id, channel); }
  void CloseChannel(uint32_t id) { core_.CloseChannel(id); }

  [[gnu::always_inline]] Error Send(const Request& request) {
    return Start(Draft::Message(request));
  }
  [[gnu::always_inline]] Error SendTagged(const Request& request, uint64_t tag) {
    return Start(Draft::TaggedMessage(request, tag));
  }
  [[gnu::always_inline]] Error Write(const Request& request, RemoteAddress to) {
    return Start(Draft::Write(request, to));
  }
  Error Read(const Request& request, RemoteAddress from);
  Error Atomic(const Request& request, RemoteAddress at, const AtomicRequest& atomic);

  // Handlers belong to the endpoint, not to a channel.
  void SetHandler(uint16_t id, Handler handler);
  [[gnu::always_inline]] Error SendActive(const Request& request, const ActiveRequest& active) {
    if (active.arguments.size() > kMaxArguments) return Error::kTooLarge;
    return Start(Draft::Active(request, active));
  }
  Error Pull(uint64_t pending, Buffers buffers, CompletionTarget& target, void* context);

  // Ends the target's operation with this context, if nothing of it has been sent.
  bool Cancel(const CompletionTarget& target, void* context);

  void SetPeerHook(PeerHook hook) { core_.SetPeerHook(std::move(hook)); }

  // A pinned peer is kept connected and watched, so its death reaches the hook by the deadline.
  // Pins are counted, need a peer that exists, and vanish when it goes down.
  bool Pin(Address peer) { return core_.Pin(peer); }
  void Unpin(Address peer);

  std::vector<PeerStatus> Peers() const { return core_.Peers(); }

  void CheckInvariants() const { core_.CheckInvariants(); }

 private:
  Endpoint(Engine& engine, Device& device);

  Error Start(const Draft& draft);
  Error StartAny(const Draft& draft);
  Error StartOutbound(const Draft& draft, size_t bytes, Buffers compare, Buffers result);
  Error FindSender(const Draft& draft, PeerSender*& sender);

  size_t MostLogged(const Draft& draft) const {
    return draft.operation == Operation::kSend ? most_logged_message_ : kMaxLoggedPayloadBytes;
  }

  // The stream has room. `write_payload(to)` puts the `bytes` of it in the log.
  template <typename PayloadWriter>
  void Log(PeerSender& sender, SendStream& stream, const Draft& draft, size_t bytes,
           PayloadWriter write_payload);
  void OnQueued(PeerSender& sender, SendStream& stream, const Draft& draft, size_t bytes);

  const size_t most_logged_message_;
  EndpointCore core_;
};

[[gnu::always_inline]] inline void Endpoint::OnQueued(PeerSender& sender, SendStream& stream,
                                                      const Draft& draft, size_t bytes) {
  if (draft.operation == Operation::kSend) core_.counters().Add(base::Count::kMessagesSent);
  core_.sending().ready.OnSubmitted(sender, bytes, draft.more);
  if (draft.succeeds_at_once && bytes <= kMaxInjectBytes) [[unlikely]] {
    core_.outbound().SucceedAtOnce(sender, stream.back());
  }
}

template <typename PayloadWriter>
[[gnu::always_inline]] inline void Endpoint::Log(PeerSender& sender, SendStream& stream,
                                                 const Draft& draft, size_t bytes,
                                                 PayloadWriter write_payload) {
  std::byte* to = draft.EncodeHeader(core_.outbound().Log(stream, draft.TicketFor(bytes)), bytes);
  OnQueued(sender, stream, draft, bytes);
  write_payload(to);
}

[[gnu::always_inline]] inline Error Endpoint::Start(const Draft& draft) {
  const iovec payload = draft.buffers.empty() ? iovec{} : draft.buffers.front();
  if (draft.buffers.size() <= 1 && payload.iov_len <= MostLogged(draft) &&
      (payload.iov_base != nullptr || payload.iov_len == 0)) [[likely]] {
    Peer* peer = core_.Find(draft.peer);
    if (peer != nullptr && peer->exchange() != nullptr &&
        (!draft.is_reply() || peer->connection().id() == draft.reply_to)) [[likely]] {
      PeerSender& sender = peer->exchange()->sender;
      SendStream& stream = draft.is_reply() ? sender.replies() : sender.requests();
      if (stream.HasRoomFor(draft.RecordBytes(payload.iov_len))) [[likely]] {
        Log(sender, stream, draft, payload.iov_len, [&payload](std::byte* to) {
          base::Copy(to, static_cast<const std::byte*>(payload.iov_base), payload.iov_len);
        });
        return Error::kNone;
      }
    }
  }
  return StartAny(Draft(draft));  // A copy, so that the original need never be in memory.
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_ENDPOINT_H_
