#include "message/station.h"

#include <memory>

#include "message/matcher.h"
#include "message/shared.h"

namespace skua::message {

Station::Station(Shared& shared, Attachment& attachment)
    : shared_(shared),
      device_(attachment.device),
      granter_(attachment.granter),
      active_messages_(shared) {}

Station::~Station() {
  if (!port_) return;
  peer_hook_ = nullptr;
  port_->CancelAll();
  while (!inboxes_.empty()) CloseChannel(inboxes_.begin()->first);
  device_.Unbind(port_->address().port());
}

absl::Status Station::Bind(Address wanted) {
  const absl::StatusOr<Address> bound = device_.Bind(wanted, *this);
  if (!bound.ok()) return bound.status();
  port_.emplace(shared_.packets, device_.outbox(), *bound, static_cast<Observer&>(*this));
  return absl::OkStatus();
}

[[gnu::noinline]] Inbox* Station::FindOtherInbox(uint32_t channel) const {
  const auto found = inboxes_.find(channel);
  return found == inboxes_.end() ? nullptr : found->second;
}

void Station::OpenChannel(uint32_t channel, Inbox& inbox) {
  CloseChannel(channel);
  inboxes_[channel] = &inbox;
  if (channel == 0) first_inbox_ = &inbox;
}

void Station::CloseChannel(uint32_t channel) {
  const Inbox* inbox = FindInbox(channel);
  if (inbox == nullptr) return;
  inboxes_.erase(channel);
  if (channel == 0) first_inbox_ = nullptr;
  shared_.transfers.Stop([inbox](const Inbound& transfer) { return transfer.inbox == inbox; },
                         Error::kCanceled, Error::kUnknownChannel);
  if (inbox->queue != nullptr) inbox->queue->matcher().Purge(*inbox);
}

[[gnu::flatten]] void Station::OnFrames(std::span<const link::Incoming> frames, base::Time now) {
  for (const link::Incoming& frame : frames) {
    packet::Arrival arrival;
    port_->Receive(frame, now, arrival);
    if (arrival.connection == nullptr) continue;
    Peer& peer = static_cast<Peer&>(*arrival.connection);
    const wire::Header& header = arrival.packet.header;
    shared_.sender.OnAcknowledged(peer, header);
    if (arrival.fresh) {
      const Receiver::Result result = shared_.receiver.OnBody(peer, arrival.packet.body, now);
      if (result == Receiver::Result::kViolation) [[unlikely]] {
        shared_.counters.Add(base::Count::kDropBadRecord);
        port_->End(peer, Error::kProtocol);
        continue;
      }
      if (result == Receiver::Result::kTaken) peer.Accept(header, frame.congestion_mark, now);
    }
    if (arrival.closed) [[unlikely]] {
      port_->End(peer, Error::kPeerClosed);
    } else {
      shared_.sender.Wake(peer);
    }
  }
}

bool Station::StepClose(base::Time now) {
  port_->StartClosing();
  for (packet::Connection* connection : port_->Connections()) {
    Peer& peer = static_cast<Peer&>(*connection);
    const Exchange* exchange = peer.exchange_if_any();
    const bool draining = exchange != nullptr && exchange->HasSomethingToFinish();
    if (draining || peer.state() == Peer::State::kClosing) continue;
    if (peer.state() < Peer::State::kConfirming) {
      port_->End(peer, Error::kCanceled);
    } else if (peer.state() != Peer::State::kConfirming) {
      peer.StartFarewell(Peer::State::kClosing, now);
    }
  }
  port_->outbox().Flush(now);
  return port_->empty();
}

packet::Connection& Station::CreateConnection(packet::Port& port, Address address) {
  return *new Peer(*this, port, address);  // The port's table owns it until OnDown.
}

void Station::OnEstablished(packet::Connection& connection, uint32_t ours, uint32_t theirs) {
  Peer& peer = static_cast<Peer&>(connection);
  peer.StartLanes(ours, theirs);
  shared_.sender.Wake(peer);
}

void Station::OnUp(packet::Connection& connection) {
  Announce({.peer = connection.address(), .up = true});
}

void Station::OnDown(packet::Connection& connection, Error cause) {
  std::unique_ptr<Peer> peer(static_cast<Peer*>(&connection));
  const Address address = peer->address();
  OutboundList survivors;
  if (peer->exchange_if_any() != nullptr) {
    // What was only queued cannot have run, so it may go to the next run of the peer.
    const bool reconnects = (cause == Error::kNone || cause == Error::kPeerReset) &&
                            peer->state() != Peer::State::kClosing;
    const Error error = cause == Error::kNone ? Error::kCanceled : cause;
    shared_.transfers.FailPeer(*peer, error);
    shared_.ledger.FailPeer(*peer, error, reconnects ? &survivors : nullptr);
  }
  peer.reset();
  while (Outbound* operation = survivors.PopFront()) {
    operation->peer = FindOrCreate(address);
    shared_.sender.Submit(*operation, /*more=*/false);
  }
  if (cause != Error::kCanceled) Announce({.peer = address, .cause = cause});
}

void Station::Announce(const PeerEvent& event) {
  if (event.cause != Error::kNone) {
    shared_.Call(shared_.log,
                 event.cause == Error::kPeerClosed ? LogLevel::kInfo : LogLevel::kWarning,
                 "peer " + event.peer.ToString() + " of " + port_->address().ToString() + ": " +
                     Describe(event.cause));
  }
  // The copy keeps alive a hook that replaces itself.
  if (const std::shared_ptr<PeerHook> hook = peer_hook_) shared_.Call(*hook, event);
}

void Station::OnWritable(packet::Connection& connection) {
  shared_.sender.Wake(static_cast<Peer&>(connection));
}

void Station::Prefetch(const packet::Connection& connection) {
  if (const Exchange* exchange = static_cast<const Peer&>(connection).exchange_if_any()) {
    base::Prefetch(*exchange);
  }
}

bool Station::IsBusy(const packet::Connection& connection) {
  return static_cast<const Peer&>(connection).IsBusy();
}

void Station::OnRest(packet::Connection& connection) { static_cast<Peer&>(connection).Rest(); }

}  // namespace skua::message
