#include "message/endpoint_core.h"

#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/best_effort.h"
#include "base/likely.h"
#include "message/send/withdrawal.h"

namespace skua::message {

EndpointCore::EndpointCore(Engine& engine, Device& device)
    : engine_(engine),
      device_(device),
      dispatcher_(engine.matching_, engine.outbound_, engine.remote_access_, engine.flow_,
                  engine.agenda_),
      port_(engine.packets_, device.outbox(), *this) {}

EndpointCore::~EndpointCore() {
  if (address().empty()) return;
  peer_hook_ = nullptr;
  port_.CancelAll(/*has_taken_effect=*/!engine_.stopped());
  dispatcher_.channels().RemoveEach(
      [this](Channel& channel) { dispatcher_.OnChannelClosed(channel); });
  device_.Unbind(address().port());
}

absl::Status EndpointCore::Bind(Address wanted, const link::Share* share,
                                crypto::SharedKeyring keys) {
  if (keys != nullptr) {
    if (absl::Status status = port_.SetKeys(std::move(keys)); !status.ok()) return status;
  }
  port_.set_host_id(device_.host_id());
  const absl::StatusOr<Address> bound = device_.Bind(wanted, *this, share);
  if (!bound.ok()) return bound.status();
  port_.set_address(wanted, *bound);
  for (Device* rail : device_.further_rails()) {
    RailPort& port = *further_rails_.emplace_back(std::make_unique<RailPort>(port_, *rail));
    const absl::Status status = port.Bind();
    if (status.ok() && wanted.port() != 0 && port.address().port() != wanted.port()) {
      engine_.agenda_.Log(LogLevel::kWarning,
                          "the rail from " + engine_.hosts().Format(port.address()) +
                              " has a port of its own, since " + std::to_string(wanted.port()) +
                              " is taken there; a firewall must pass it");
    }
    if (status.ok()) continue;
    if (!absl::IsFailedPrecondition(status)) return status;
    // Its interface is down, or has lost its address.
    engine_.agenda_.Log(LogLevel::kWarning,
                        "doing without a rail for one endpoint: " + std::string(status.message()));
  }
  return absl::OkStatus();
}

bool EndpointCore::CanCall(Address address) const {
  const std::optional<base::IpHost> host = engine_.hosts().Find(address);
  return host && !host->is_wildcard() && address.port() != 0;
}

Peer* EndpointCore::FindOrConnect(Address address) {
  if (Peer* peer = Find(address)) return peer;
  const packet::Connection* connection = port_.Connect(address);
  return connection != nullptr ? &Peer::Of(*connection) : nullptr;
}

[[gnu::noinline]] Exchange& EndpointCore::Wake(Peer& peer) {
  GrantScheduler& grants =
      peer.connection().is_local() ? engine_.local_grants_ : engine_.GrantsOf(device_);
  return peer.Wake(std::make_unique<Exchange>(peer.connection(), engine_.sending_, grants,
                                              dispatcher_.channels(), engine_.receive_streams_));
}

void EndpointCore::OpenChannel(uint32_t id, Channel& channel) {
  CloseChannel(id);
  dispatcher_.channels().Add(id, channel);
}

void EndpointCore::CloseChannel(uint32_t id) {
  if (const Channel* channel = dispatcher_.channels().Remove(id)) {
    dispatcher_.OnChannelClosed(*channel);
  }
}

void EndpointCore::SetPeerHook(PeerHook hook) {
  peer_hook_ = hook ? std::make_shared<PeerHook>(std::move(hook)) : nullptr;
}

bool EndpointCore::Pin(Address peer) {
  Peer* found = Find(peer);
  if (found == nullptr) return false;
  found->Pin();
  found->connection().Watch(engine_.agenda_.now());
  return true;
}

void EndpointCore::Withdraw(Address peer, CompletionTarget& target) {
  if (Exchange* exchange = FindExchange(peer)) {
    Withdrawal(sending(), outbound(), {&target, 1}).Release(exchange->sender);
    if (target.open != 0) engine_.transfers_.Withdraw(exchange->receiver.transfers(), target);
  }
  if (target.open != 0) outbound().ReleaseDraining(target);
}

void EndpointCore::Prefetch(const link::Incoming& frame) const {
  const Channel* channel = dispatcher_.channels().Find(0);
  if (channel != nullptr && channel->queue != nullptr) channel->queue->Prefetch();
  const packet::Connection* connection = port_.Peek(frame);
  if (connection == nullptr) return;
  base::Prefetch(*connection);
  if (Exchange* exchange = Peer::Of(*connection).exchange()) {
    base::Prefetch(exchange->sender.requests());
    base::Prefetch(exchange->receiver.stream(wire::Lane::kRequests));
  }
}

// A predicted packet takes three flattened functions: one of these two, OnExpectedAck and
// TakeRequests. As one function they would need more registers than there are.
[[gnu::flatten]] void EndpointCore::OnFrames(std::span<const link::Incoming> frames,
                                             base::Time now) {
  if (SKUA_UNLIKELY(port_.is_keyed())) return OnKeyedFrames(frames, now);
  for (const link::Incoming& frame : frames) {
    port_.Receive(frame, std::to_address(frames.end()), now, *this);
  }
}

[[gnu::flatten]] void EndpointCore::OnFrame(const link::Incoming& frame, base::Time now) {
  if (SKUA_UNLIKELY(port_.is_keyed())) return OnKeyedFrames({&frame, 1}, now);
  port_.Receive(frame, &frame + 1, now, *this);
}

[[gnu::flatten, gnu::noinline]] void EndpointCore::OnKeyedFrames(
    std::span<const link::Incoming> frames, base::Time now) {
  for (const link::Incoming& frame : frames) port_.ReceiveKeyed(frame, now, *this);
}

[[gnu::flatten, gnu::noinline]] void EndpointCore::OnExpectedAck(packet::Connection& connection,
                                                                 wire::PacketNumber ack) {
  constexpr auto kRequests = static_cast<uint8_t>(wire::Lane::kRequests);
  connection.Advance(ack, [&](const packet::Content& content) {
    // The last of a run of requests retires them all.
    if (connection.oldest_sent() != ack && content.kind == kRequests &&
        connection.oldest_content().kind == kRequests)
      return;
    Exchange* exchange = Peer::Of(connection).exchange();
    if (SKUA_UNLIKELY(exchange == nullptr || exchange->sender.is_blocked() ||
                      content.kind != kRequests)) {
      return OnAcknowledged(connection, content, /*flags=*/0);
    }
    outbound().Retire(exchange->sender, exchange->sender.requests(),
                      wire::Position(content.position) + content.count);
  });
}

template <typename Accept>
void EndpointCore::OnExpectedBody(packet::Connection& connection, base::Bytes body, base::Time now,
                                  Accept accept) {
  Exchange* exchange = Peer::Of(connection).exchange();
  if (SKUA_LIKELY(exchange != nullptr && exchange->receiver.Expects(wire::Lane::kRequests, body))) {
    accept();  // It needs no memory, and no ack leaves before the records have been taken.
    return TakeRequests(*exchange, body.subspan(wire::kLaneHeaderBytes));
  }
  if (exchange != nullptr && exchange->receiver.Expects(wire::Lane::kReplies, body)) {
    accept();
    if (!dispatcher_.TakeReplies(exchange->receiver,
                                 exchange->receiver.stream(wire::Lane::kReplies),
                                 body.subspan(wire::kLaneHeaderBytes))) {
      port_.Decline(connection, packet::Receipt::kViolation, now);
    }
    return;
  }
  const packet::Receipt receipt = OnBody(connection, body, now);
  if (receipt == packet::Receipt::kTaken) return accept();
  port_.Decline(connection, receipt, now);
}

[[gnu::flatten]] size_t EndpointCore::OnRings(packet::Connection& connection, size_t budget,
                                              base::Time now) {
  return port_.ReceiveLocally(connection, budget, now, *this);
}

template <typename Accept>
packet::Receipt EndpointCore::OnLocalBody(packet::Connection& connection, base::Bytes body,
                                          base::Time now, Accept accept) {
  Exchange* exchange = Peer::Of(connection).exchange();
  if (SKUA_LIKELY(exchange != nullptr && exchange->receiver.Expects(wire::Lane::kRequests, body))) {
    accept();
    return TakeLocalRequests(exchange->receiver, body.subspan(wire::kLaneHeaderBytes));
  }
  const packet::Receipt receipt = OnBody(connection, body, now);
  if (receipt == packet::Receipt::kTaken) accept();
  return receipt;
}

[[gnu::flatten, gnu::noinline]] packet::Receipt EndpointCore::TakeLocalRequests(
    PeerReceiver& peer, base::Bytes records) {
  return dispatcher_.TakeRequests(peer, peer.stream(wire::Lane::kRequests), records)
             ? packet::Receipt::kTaken
             : packet::Receipt::kViolation;
}

[[gnu::flatten, gnu::noinline]] void EndpointCore::TakeRequests(Exchange& exchange,
                                                                base::Bytes records) {
  PeerReceiver& peer = exchange.receiver;
  if (SKUA_LIKELY(dispatcher_.TakeWholeMessages(peer, peer.stream(wire::Lane::kRequests), records)))
    return;
  TakeOtherRequests(exchange, records);
}

[[gnu::noinline]] void EndpointCore::TakeOtherRequests(Exchange& exchange, base::Bytes records) {
  PeerReceiver& peer = exchange.receiver;
  if (SKUA_LIKELY(dispatcher_.TakeOtherRequests(peer, peer.stream(wire::Lane::kRequests), records)))
    return;
  port_.Decline(exchange.sender.connection(), packet::Receipt::kViolation, engine_.agenda_.now());
}

[[gnu::flatten, gnu::noinline]] void EndpointCore::OnAcknowledged(packet::Connection& connection,
                                                                  const packet::Content& content,
                                                                  uint8_t flags) {
  Exchange* exchange = Peer::Of(connection).exchange();
  if (SKUA_UNLIKELY(exchange == nullptr)) return;
  PeerSender& sender = exchange->sender;
  const auto lane = static_cast<wire::Lane>(content.lane());
  if (SKUA_LIKELY(lane <= wire::Lane::kReplies)) {
    if ((flags & HeldFlag(lane)) == 0) {
      outbound().Retire(sender, *sender.FindStream(wire::StreamId(lane)),
                        wire::Position(content.position) + content.count);
    }
  } else if (lane == wire::Lane::kNotices) {
    sender.RetireNotices(content);
    exchange->receiver.vouching().OnNoticesRetired(sender);
  } else if (lane == wire::Lane::kStream) {
    outbound().OnStreamAcknowledged(sender, content, flags);
  }
  if (SKUA_UNLIKELY(sender.is_blocked())) sender.Wake();
}

[[gnu::noinline]] packet::Receipt EndpointCore::OnBody(packet::Connection& connection,
                                                       base::Bytes body, base::Time now) {
  if (SKUA_UNLIKELY(body.empty())) return packet::Receipt::kTaken;
  return dispatcher_.OnBody(ExchangeOf(Peer::Of(connection)).receiver, body, now);
}

std::vector<Address> EndpointCore::StartClose() {
  port_.StartClosing();
  active_messages().OnClosing();
  std::vector<Address> peers;
  for (const packet::Connection* each : port_.Connections()) peers.push_back(each->address());
  return peers;
}

bool EndpointCore::TakeLeave(Address address, base::Time now) {
  Peer* peer = Find(address);
  if (peer == nullptr) return true;
  const Exchange* exchange = peer->exchange();
  if (exchange == nullptr || !exchange->sender.HasSomethingToFinish()) {
    port_.Leave(peer->connection(), now);
  }
  return Find(address) == nullptr;
}

bool EndpointCore::StepClose(base::Time now) {
  for (const Address peer : StartClose()) TakeLeave(peer, now);
  for (size_t rail = 0; rail < port_.rails(); ++rail) port_.rail(rail).outbox().Flush(now);
  return port_.empty();
}

packet::Connection& EndpointCore::CreateConnection(packet::Egress& egress, Address address) {
  return (new Peer(egress, address))->connection();  // The port's table holds it until OnDown.
}

void EndpointCore::OnEstablished(packet::Connection& connection, uint32_t ours, uint32_t theirs) {
  Peer::Of(connection).StartStreams(ours, theirs);
  OnWritable(connection);
}

void EndpointCore::OnUp(packet::Connection& connection) {
  Exchange* exchange = Peer::Of(connection).exchange();
  if (exchange != nullptr && connection.is_local()) {
    exchange->receiver.transfers().set_grants(engine_.local_grants_);
  }
  AnnounceUp(connection.address());
}

void EndpointCore::AnnounceUp(Address peer) {
  base::List<message::Pin> none;
  Announce({.peer = peer, .up = true, .key = port_.Find(peer)->key()}, none);
}

void EndpointCore::OnDown(packet::Connection& connection, Error cause) {
  std::unique_ptr<Peer> peer(&Peer::Of(connection));
  const Address address = connection.address();
  const KeyId key = connection.key();
  packet::Diagnosis diagnosis = {.error = cause};
  if (cause == Error::kPeerTimeout || cause == Error::kPathMtu ||
      cause == Error::kUnauthenticated) {
    diagnosis = connection.DiagnoseSilence(engine_.agenda_.now());
    engine_.failures_.Add(address, diagnosis);
  } else if (cause == Error::kPeerReset && connection.is_local() &&
             connection.rings().has_vanished()) {
    diagnosis.has_vanished = true;
    engine_.failures_.Add(address, diagnosis);
  }
  base::List<message::Pin> pins;
  if (Exchange* exchange = peer->exchange()) {
    pins.Splice(exchange->pins);
    // What was only queued cannot have run, so it may go to the next run of the peer.
    // But if the peer has moved, whoever is at its old address may be someone else. And a
    // neighbour that has died has shown no next run.
    using Spare = OutboundTable::Spare;
    const bool is_at_home = connection.moves() == 0 && !diagnosis.has_vanished;
    const Spare spare = cause == Error::kNone                      ? Spare::kAll
                        : cause == Error::kPeerReset && is_at_home ? Spare::kUnbound
                                                                   : Spare::kNone;
    EndExchange(*exchange, cause == Error::kNone ? Error::kCanceled : cause,
                connection.is_closing() ? Spare::kNone : spare);
  }
  peer.reset();
  if (cause == Error::kCanceled) return;
  if (cause != Error::kNone) LogFailure(address, diagnosis);
  Announce({.peer = address, .cause = cause, .key = key}, pins);
}

void EndpointCore::LogFailure(Address peer, const packet::Diagnosis& diagnosis) {
  base::HostCache& hosts = engine_.hosts();  // A stranger's host is only there.
  engine_.agenda_.Log(diagnosis.error == Error::kPeerClosed ? LogLevel::kInfo : LogLevel::kWarning,
                      "peer " + hosts.Format(peer) + " of " + hosts.Format(address()) + ": " +
                          diagnosis.Describe(hosts.table()));
}

void EndpointCore::OnTurnedAway(const packet::Diagnosis& diagnosis) {
  base::BestEffort([&] { LogFailure(diagnosis.remote, diagnosis); });
}

std::optional<packet::Diagnosis> EndpointCore::Diagnose(Address peer) const {
  const packet::Connection* connection = port_.Find(peer);
  if (connection == nullptr) return std::nullopt;
  const packet::Diagnosis diagnosis = connection->DiagnoseSilence(engine_.agenda_.now());
  const bool has_cause = diagnosis.trouble != link::Trouble::Kind::kNone ||
                         diagnosis.error == Error::kPathMtu ||
                         diagnosis.key_fault != packet::KeyFault::kNone;
  return has_cause ? std::optional(diagnosis) : std::nullopt;
}

void EndpointCore::EndExchange(Exchange& exchange, Error cause, OutboundTable::Spare spare) {
  PeerSender& sender = exchange.sender;
  dispatcher_.FailPeer(exchange.receiver, cause);
  if (!outbound().FailPeer(sender, cause, spare)) return;
  // If memory runs out, the requests that were spared end too.
  const absl::Cleanup end_the_rest = [&] {
    outbound().FailPeer(sender, cause, OutboundTable::Spare::kNone);
  };
  ExchangeOf(*FindOrConnect(exchange.receiver.address())).sender.Inherit(sender);
}

void EndpointCore::OnKnockAnswered(Address peer) {
  if (watcher_ != nullptr) watcher_->OnKnockAnswered(peer);
}

void EndpointCore::Announce(PeerEvent event, base::List<message::Pin>& pins) {
  if (watcher_ != nullptr && !watcher_->OnPeerEvent(event, pins)) return;
  // The copy keeps alive a hook that replaces itself.
  if (const std::shared_ptr<PeerHook> hook = peer_hook_) engine_.agenda_.Call(*hook, event);
}

void EndpointCore::OnWritable(packet::Connection& connection) {
  Peer& peer = Peer::Of(connection);
  if (peer.exchange() != nullptr || connection.has_resend()) ExchangeOf(peer).sender.Wake();
}

void EndpointCore::OnTick(packet::Connection& connection, base::Time now) {
  if (Exchange* exchange = Peer::Of(connection).exchange()) exchange->sender.SweepStreams(now);
}

bool EndpointCore::IsBusy(const packet::Connection& connection) {
  return Peer::Of(connection).IsBusy();
}

bool EndpointCore::MayAwaitPeers() {
  if (engine_.matching_.is_peeked_at || active_messages().has_user_handlers() ||
      engine_.remote_access_.has_regions())
    return true;
  for (const ReceiveQueue& queue : engine_.matching_.queues) {
    if (queue.posted() != 0) return true;
  }
  return false;
}

void EndpointCore::OnRailChanged(Address own, Address remote, bool works) {
  base::BestEffort([&] {
    base::HostCache& hosts = engine_.hosts();
    engine_.agenda_.Log(
        works ? LogLevel::kInfo : LogLevel::kWarning,
        "the rail from " + hosts.Format(own) + " to " + hosts.Format(remote) +
            (works ? " works again" : " does not answer; traffic takes the others"));
  });
}

void EndpointCore::OnRest(packet::Connection& connection) { Peer::Of(connection).Rest(); }

std::vector<PeerStatus> EndpointCore::Peers() const {
  std::vector<PeerStatus> all;
  for (const packet::Connection* connection : port_.Connections()) {
    PeerStatus& status = all.emplace_back(PeerStatus{connection->Status()});
    if (const Exchange* exchange = Peer::Of(*connection).exchange()) {
      exchange->sender.ForEachStream([&](const SendStream& stream) {
        if (!stream.id().carries_replies()) status.queued += stream.size();
        status.announce_only |= stream.announce_only();
        status.paused |= stream.paused();
      });
    }
  }
  return all;
}

void EndpointCore::CheckInvariants() const {
  if (engine_.agenda_.running()) return;
  port_.CheckInvariants();
  dispatcher_.CheckInvariants();
  for (const packet::Connection* connection : port_.Connections()) {
    Peer::Of(*connection).CheckInvariants();
  }
}

}  // namespace skua::message
