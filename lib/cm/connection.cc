#include "cm/connection.h"

#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace skua::cm {
namespace {

// Its three arguments are the signal, the channel concerned and a detail.
constexpr uint16_t kConnectionHandler = 256;

}  // namespace

ConnectionManager::ConnectionManager(message::Engine& engine, message::Endpoint& endpoint,
                                     uint32_t first_channel)
    : engine_(engine), endpoint_(endpoint), next_channel_(first_channel) {
  endpoint_.SetHandler(kConnectionHandler,
                       [this](const ActiveMessage& message) { OnMessage(message); });
  endpoint_.SetPeerHook([this](const PeerEvent& event) {
    if (!event.up) OnPeerDown(event);
  });
}

ConnectionManager::~ConnectionManager() {
  endpoint_.SetHandler(kConnectionHandler, nullptr);
  endpoint_.SetPeerHook(nullptr);
  engine_.Release(unreported_);
}

void ConnectionManager::Reject(const ConnectionRequest& request, base::Bytes data) {
  (void)Send(request.client, Signal::kReject, request.channel, 0, data);
}

void ConnectionManager::Refer(const ConnectionRequest& request, Address acceptor) {
  (void)Send(request.client, Signal::kRefer, request.channel, acceptor.port());
}

// A failure to deliver needs no report: whoever waits for the answer watches its peer.
Error ConnectionManager::Send(Address to, Signal signal, uint32_t channel, uint64_t detail,
                              base::Bytes data, message::CompletionTarget* target,
                              message::TrafficClass traffic) try {
  if (data.size() > kMaxConnectionDataBytes) return Error::kTooLarge;
  const std::array<uint64_t, 3> arguments = {static_cast<uint64_t>(signal), channel, detail};
  const iovec payload{const_cast<std::byte*>(data.data()), data.size()};
  const bool in_stream = signal == Signal::kAccept || signal == Signal::kGoodbye;
  return endpoint_.SendActive({.peer = to,
                               .buffers = {&payload, 1},
                               .target = target != nullptr ? target : &unreported_,
                               .channel = in_stream ? channel : 0,
                               .traffic = traffic,
                               .inject = true,
                               .forced = true},
                              {.handler = kConnectionHandler, .arguments = arguments});
} catch (const std::bad_alloc&) {
  return Error::kAgain;  // Destructors send too.
}

void ConnectionManager::OnMessage(const ActiveMessage& message) {
  if (message.pending != 0) (void)endpoint_.Pull(message.pending, {}, unreported_, nullptr);
  if (message.arguments.size() != 3 || message.length > kMaxConnectionDataBytes ||
      message.pending != 0) {
    return;
  }
  const Address from = message.from.address;
  const auto signal = static_cast<Signal>(message.arguments[0]);
  const auto channel = static_cast<uint32_t>(message.arguments[1]);
  const uint64_t detail = message.arguments[2];
  if (signal == Signal::kRequest) {
    const ConnectionRequest request{from, channel};
    if (!on_request_ || !on_request_(request, message.payload)) Reject(request, {});
    return;
  }

  const auto found = connections_.find(channel);
  Connection* const connection = found == connections_.end() ? nullptr : found->second;
  const auto state = connection == nullptr ? Connection::State::kEnded : connection->state_;
  if (state != Connection::State::kConnecting) {
    if (signal == Signal::kAccept) {
      (void)Send(from, Signal::kGoodbye, static_cast<uint32_t>(detail));
    } else if (signal == Signal::kGoodbye && state == Connection::State::kConnected &&
               connection->peer_ == from) {
      connection->End(ConnectionEvent::kShutDown, Error::kNone);
    }
  } else if (signal == Signal::kAccept) {
    connection->OnAccept(from, static_cast<uint32_t>(detail), message.payload);
  } else if (signal == Signal::kReject) {
    connection->End(ConnectionEvent::kRefused, Error::kNone, message.payload);
  } else if (signal == Signal::kRefer) {
    // A listener and its acceptor are on one host, whatever name that has for itself.
    connection->OnRefer(Address::FromIpv4(from.ipv4(), static_cast<uint16_t>(detail)));
  }
}

void ConnectionManager::OnPeerDown(const PeerEvent& event) {
  for (const auto& [channel, connection] : connections_) {
    if (!connection->pinned_ || connection->peer_ != event.peer) continue;
    // It was pinned after it had asked to part, and what was queued is making a new connection.
    if (event.cause == Error::kNone && endpoint_.Pin(event.peer)) continue;
    connection->pinned_ = connection->owes_goodbye_ = false;
    endpoint_.SealChannel(channel);  // Messages may have been lost, so no later one must arrive.
    const bool connected = connection->state_ == Connection::State::kConnected;
    connection->End(connected ? ConnectionEvent::kShutDown : ConnectionEvent::kUnreachable,
                    event.cause);
  }
}

uint32_t ConnectionManager::Add(Connection& connection) {
  while (next_channel_ == 0 || !connections_.try_emplace(next_channel_, &connection).second)
    ++next_channel_;
  return next_channel_++;
}

Connection::Connection(ConnectionManager& manager, message::Channel& channel, Hook hook,
                       message::TrafficClass traffic)
    : manager_(manager),
      hook_(std::move(hook)),
      traffic_(traffic),
      request_ended_(manager.engine_.triggers()) {
  channel_id_ = manager_.Add(*this);
  absl::Cleanup undo = [this] { manager_.connections_.erase(channel_id_); };
  manager_.endpoint_.OpenChannel(channel_id_, channel);
  std::move(undo).Cancel();
}

Connection::~Connection() {
  Shutdown();
  WatchPeer({});
  request_ended_.CancelTriggers(this);
  manager_.engine_.Release(request_target_);
  manager_.endpoint_.CloseChannel(channel_id_);
  manager_.connections_.erase(channel_id_);
}

Error Connection::Connect(Address listener, base::Bytes data) {
  if (state_ != State::kIdle) return Error::kInvalidArgument;
  const Error error = manager_.Send(listener, ConnectionManager::Signal::kRequest, channel_id_, 0,
                                    data, &request_target_);
  if (error != Error::kNone) return error;
  state_ = State::kConnecting;
  WatchPeer(listener);
  const auto on_request_ended = [this](bool canceled) {
    if (canceled || state_ != State::kConnecting) return;
    const Error cause = request_result_.front().error;
    if (cause == Error::kUnknownHandler) {
      End(ConnectionEvent::kRefused, cause);
    } else if (cause != Error::kNone) {
      End(ConnectionEvent::kUnreachable, cause);
    }
  };
  request_ended_.When(1, {.action = on_request_ended, .owner = this});
  return Error::kNone;
}

Error Connection::Accept(const ConnectionRequest& request, base::Bytes data) {
  if (state_ != State::kIdle) return Error::kInvalidArgument;
  const Error error = manager_.Send(request.client, ConnectionManager::Signal::kAccept,
                                    request.channel, channel_id_, data, nullptr, traffic_);
  if (error != Error::kNone) return error;
  state_ = State::kConnected;
  owes_goodbye_ = true;
  peer_channel_ = request.channel;
  WatchPeer(request.client);
  return Error::kNone;
}

void Connection::Shutdown() {
  if (std::exchange(owes_goodbye_, false)) {
    (void)manager_.Send(peer_, ConnectionManager::Signal::kGoodbye, peer_channel_, 0, {}, nullptr,
                        traffic_);
  }
  if (state_ == State::kConnecting) {
    state_ = State::kEnded;
    WatchPeer({});
  }
}

void Connection::OnAccept(Address acceptor, uint32_t channel, base::Bytes data) {
  state_ = State::kConnected;
  owes_goodbye_ = true;
  peer_channel_ = channel;
  WatchPeer(acceptor);
  hook_(ConnectionEvent::kConnected, Error::kNone, data);
}

void Connection::OnRefer(Address acceptor) {
  const Error error = manager_.Send(acceptor, ConnectionManager::Signal::kGreet, channel_id_);
  if (error == Error::kNone) {
    WatchPeer(acceptor);
  } else {
    End(ConnectionEvent::kUnreachable, error);
  }
}

// The peer stays pinned while a goodbye is owed, so that none is sent to one that has gone.
void Connection::End(ConnectionEvent event, Error cause, base::Bytes data) {
  if (!owes_goodbye_) WatchPeer({});
  if (std::exchange(state_, State::kEnded) != State::kEnded) hook_(event, cause, data);
}

void Connection::WatchPeer(Address peer) {
  if (pinned_) manager_.endpoint_.Unpin(peer_);
  pinned_ = !peer.empty() && manager_.endpoint_.Pin(peer);
  peer_ = peer;
}

}  // namespace skua::cm
