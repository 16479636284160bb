#include "cm/connection.h"

#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace skua::cm {
namespace {

// Its three arguments are the signal, the channel concerned and a detail.
constexpr uint16_t kConnectionHandler = 256;

// In the detail of a request.
constexpr uint64_t kFollowsRedirects = 1;

// A client that is referred has no pass, and a NAT may change its port. Such clients have only
// IPv4.
uint64_t PassOfReferred(const ConnectionRequest& request) {
  return uint64_t{request.client.ipv4()} << 32U | request.channel;
}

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

void ConnectionManager::Redirect(const ConnectionRequest& request, const Redirection& redirection) {
  (void)Send(request.client, Signal::kRedirect, request.channel, redirection.ticket,
             base::BytesOf(redirection.pass));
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
    const Address own = endpoint_.address();
    const Address host = endpoint_.HostFor(from);
    const ConnectionRequest request{from, channel, (detail & kFollowsRedirects) != 0,
                                    host.empty() ? own : host.WithPort(own.port()),
                                    endpoint_.KeyOf(from)};
    if (!on_request_ || !on_request_(request, message.payload)) Reject(request, {});
    return;
  }
  if (signal == Signal::kGreet) {
    return OnGreeting({.client = from, .channel = channel, .key = endpoint_.KeyOf(from)}, detail);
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
    connection->Greet(from.WithPort(static_cast<uint16_t>(detail)), 0);
  } else if (signal == Signal::kRedirect && from == connection->peer_ &&
             message.payload.size() == sizeof(uint64_t)) {
    connection->OnRedirect({detail, base::Load<uint64_t>(message.payload.data())});
  }
}

void ConnectionManager::OnGreeting(const ConnectionRequest& request, uint64_t pass) {
  const auto found = awaiting_.find(pass != 0 ? pass : PassOfReferred(request));
  if (found == awaiting_.end()) return Reject(request, {});
  found->second->OnGreeting(request);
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
    : manager_(&manager),
      channel_(channel),
      hook_(std::move(hook)),
      traffic_(traffic),
      request_ended_(manager.engine_.triggers()) {
  channel_id_ = manager_->Add(*this);
  absl::Cleanup undo = [this] { manager_->connections_.erase(channel_id_); };
  manager_->endpoint_.OpenChannel(channel_id_, channel);
  std::move(undo).Cancel();
}

Connection::~Connection() {
  Shutdown();
  StopWatching();
  request_ended_.CancelTriggers(this);
  manager_->engine_.Release(request_target_);
  manager_->endpoint_.CloseChannel(channel_id_);
  manager_->connections_.erase(channel_id_);
}

Error Connection::Connect(Address listener, base::Bytes data, Redial redial) {
  if (state_ != State::kIdle) return Error::kInvalidArgument;
  const Error error = manager_->Send(listener, ConnectionManager::Signal::kRequest, channel_id_,
                                     redial ? kFollowsRedirects : 0, data, &request_target_);
  if (error != Error::kNone) return error;
  redial_ = std::move(redial);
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
  const Error error = manager_->Send(request.client, ConnectionManager::Signal::kAccept,
                                     request.channel, channel_id_, data, nullptr, traffic_);
  if (error != Error::kNone) return error;
  state_ = State::kConnected;
  owes_goodbye_ = true;
  peer_channel_ = request.channel;
  WatchPeer(request.client);
  return Error::kNone;
}

Error Connection::AcceptWhenGreeted(const ConnectionRequest& request, uint64_t pass,
                                    base::Bytes data) {
  if (state_ != State::kIdle) return Error::kInvalidArgument;
  if (data.size() > kMaxConnectionDataBytes) return Error::kTooLarge;
  accept_data_.assign(data.begin(), data.end());
  pass_ = pass != 0 ? pass : PassOfReferred(request);
  if (!manager_->awaiting_.try_emplace(pass_, this).second) return Error::kInvalidArgument;
  state_ = State::kAwaitingGreeting;
  peer_ = request.client;
  callers_key_ = request.key;
  return Error::kNone;
}

void Connection::OnGreeting(const ConnectionRequest& request) {
  StopAwaiting();
  if (request.key != callers_key_) {
    manager_->Reject(request, {});
    return hook_(ConnectionEvent::kUnreachable, Error::kUnauthenticated, {});
  }
  state_ = State::kIdle;
  const Error error = Accept(request, std::exchange(accept_data_, {}));
  if (error != Error::kNone) return End(ConnectionEvent::kUnreachable, error);
  hook_(ConnectionEvent::kConnected, Error::kNone, {});
}

void Connection::GiveUp() {
  if (state_ != State::kAwaitingGreeting) return;
  StopAwaiting();
  hook_(ConnectionEvent::kUnreachable, Error::kPeerTimeout, {});
}

void Connection::StopAwaiting() {
  manager_->awaiting_.erase(pass_);
  state_ = State::kEnded;
}

void Connection::Shutdown() {
  if (state_ == State::kAwaitingGreeting) StopAwaiting();
  if (std::exchange(owes_goodbye_, false)) {
    (void)manager_->Send(peer_, ConnectionManager::Signal::kGoodbye, peer_channel_, 0, {}, nullptr,
                         traffic_);
  }
  if (state_ == State::kConnecting) {
    state_ = State::kEnded;
    StopWatching();
  }
}

void Connection::OnAccept(Address acceptor, uint32_t channel, base::Bytes data) {
  state_ = State::kConnected;
  owes_goodbye_ = true;
  peer_channel_ = channel;
  WatchPeer(acceptor);
  hook_(ConnectionEvent::kConnected, Error::kNone, data);
}

// The channel keeps its id: a second port serves only one first port, which gave out all the ids.
void Connection::OnRedirect(const Redirection& redirection) try {
  const Redial redial = std::exchange(redial_, nullptr);
  if (!redial) return;
  ConnectionManager* const second = redial(redirection.ticket);
  if (second == nullptr || !second->connections_.try_emplace(channel_id_, this).second) {
    return End(ConnectionEvent::kUnreachable, Error::kAborted);
  }
  StopWatching();
  manager_->endpoint_.CloseChannel(channel_id_);
  manager_->connections_.erase(channel_id_);
  manager_ = second;
  manager_->endpoint_.OpenChannel(channel_id_, channel_);
  Greet(peer_, redirection.pass);
} catch (const std::bad_alloc&) {
  End(ConnectionEvent::kUnreachable, Error::kAborted);
}

void Connection::Greet(Address acceptor, uint64_t pass) {
  const Error error =
      manager_->Send(acceptor, ConnectionManager::Signal::kGreet, channel_id_, pass);
  if (error == Error::kNone) {
    WatchPeer(acceptor);
  } else {
    End(ConnectionEvent::kUnreachable, error);
  }
}

// The peer stays pinned while a goodbye is owed, so that none is sent to one that has gone.
void Connection::End(ConnectionEvent event, Error cause, base::Bytes data) {
  if (!owes_goodbye_) StopWatching();
  if (std::exchange(state_, State::kEnded) != State::kEnded) hook_(event, cause, data);
}

void Connection::WatchPeer(Address peer) {
  StopWatching();
  pinned_ = manager_->endpoint_.Pin(peer);
  peer_ = peer;
}

void Connection::StopWatching() {
  if (std::exchange(pinned_, false)) manager_->endpoint_.Unpin(peer_);
}

}  // namespace skua::cm
