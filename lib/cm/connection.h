// Connections between endpoints. Each is a pair of channels on an ordinary peer, so any number of
// them share one port, one handshake and one window.
//
// They are set up with active messages, each of which names the channel that it concerns:
//
//   request   client to listener   the client's channel, and connection data
//   reject    listener to client   connection data
//   accept    acceptor to client   the acceptor's channel, and connection data
//   goodbye   either way, once     the sender sends no more
//
// An accept and a goodbye travel in the stream of the connection's data, which they come before and
// after. Usually the listener is the acceptor. An acceptor on another engine needs the client as a
// peer of its own, and waits to be called, since only that passes a NAT:
//
//   redirect  listener to client   call the same address from another port, with this ticket
//   refer     listener to client   call this port instead; for a client that knows no redirect
//   greet     client to acceptor   which request it is here for

#ifndef SKUA_CM_CONNECTION_H_
#define SKUA_CM_CONNECTION_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "base/bytes.h"
#include "base/hash_table.h"
#include "message/endpoint.h"

namespace skua::cm {

inline constexpr size_t kMaxConnectionDataBytes = 256;

// The client's end of a connection that it has asked for.
struct ConnectionRequest {
  Address client;
  uint32_t channel = 0;
  bool follows_redirects = false;
  Address asked;  // The listener, by the host that the client called.
  KeyId key = 0;  // The one that the client showed, if any.
};

struct Redirection {
  uint64_t ticket = 0;  // Names the acceptor, among those that share the listener's port.
  uint64_t pass = 0;    // Names the request there. Not zero.
};

enum class ConnectionEvent : uint8_t {
  kConnected,
  kRefused,
  kUnreachable,
  kShutDown,  // By the peer, or by its death.
};

class Connection;

// Routes connection messages on one endpoint, whose handlers and peer hook it takes over.
class ConnectionManager {
 public:
  // Returns false to refuse the request at once. Runs inside the poll.
  using RequestHook = std::function<bool(const ConnectionRequest&, base::Bytes data)>;

  // The endpoint outlives it. Channels count up from `first_channel`, which should differ between
  // runs so that a late answer to an earlier run finds nothing.
  ConnectionManager(message::Engine& engine, message::Endpoint& endpoint, uint32_t first_channel);
  ConnectionManager(const ConnectionManager&) = delete;
  ConnectionManager& operator=(const ConnectionManager&) = delete;
  ~ConnectionManager();

  message::Endpoint& endpoint() { return endpoint_; }

  void Listen(RequestHook hook) { on_request_ = std::move(hook); }
  void Reject(const ConnectionRequest& request, base::Bytes data);
  void Refer(const ConnectionRequest& request, Address acceptor);
  void Redirect(const ConnectionRequest& request, const Redirection& redirection);

 private:
  friend class Connection;
  enum class Signal : uint8_t { kRequest, kReject, kRefer, kGreet, kAccept, kGoodbye, kRedirect };

  Error Send(Address to, Signal signal, uint32_t channel, uint64_t detail = 0,
             base::Bytes data = {}, message::CompletionTarget* target = nullptr,
             message::TrafficClass traffic = {});
  void OnMessage(const ActiveMessage& message);
  void OnGreeting(const ConnectionRequest& request, uint64_t pass);
  void OnPeerDown(const PeerEvent& event);
  uint32_t Add(Connection& connection);

  message::Engine& engine_;
  message::Endpoint& endpoint_;
  uint32_t next_channel_;
  message::CompletionTarget unreported_;
  RequestHook on_request_;
  base::HashMap<uint32_t, Connection*> connections_;
  base::HashMap<uint64_t, Connection*> awaiting_;  // By pass.
};

class Connection {
 public:
  // Runs inside the poll. At most one of the first three events comes, and then at most one more.
  using Hook = std::function<void(ConnectionEvent, Error cause, base::Bytes data)>;

  // The manager and the channel outlive it. Its requests must all be bound, and have `traffic`.
  Connection(ConnectionManager& manager, message::Channel& channel, Hook hook,
             message::TrafficClass traffic = {});
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();  // Shuts down.

  // Gives a manager on the same engine whose port has this ticket as its incarnation, or null. It
  // outlives the connection. Runs inside the poll, once at most.
  using Redial = std::function<ConnectionManager*(uint64_t ticket)>;

  // One of these three, once. Accept is followed by no kConnected: success is that event.
  Error Connect(Address listener, base::Bytes data, Redial redial = nullptr);
  Error Accept(const ConnectionRequest& request, base::Bytes data);

  // Accepts when the client greets this port. Have the listener redirect it with this pass, or
  // refer it if the pass is zero. The wait has no end but GiveUp, which does nothing once it is
  // over. A greeting under another key than the request's is rejected, and ends it.
  Error AcceptWhenGreeted(const ConnectionRequest& request, uint64_t pass, base::Bytes data);
  void GiveUp();

  // Says goodbye, after what has been sent. Messages that have arrived can still be received.
  void Shutdown();

  // Where requests go, once connected. After a failure, the peer is the one that failed.
  message::Endpoint& endpoint() const { return manager_->endpoint_; }
  Address peer() const { return peer_; }
  uint32_t peer_channel() const { return peer_channel_; }

 private:
  friend class ConnectionManager;
  enum class State : uint8_t { kIdle, kConnecting, kAwaitingGreeting, kConnected, kEnded };

  void OnAccept(Address acceptor, uint32_t channel, base::Bytes data);
  void OnRedirect(const Redirection& redirection);
  void Greet(Address acceptor, uint64_t pass);
  void OnGreeting(const ConnectionRequest& request);
  void StopAwaiting();
  void End(ConnectionEvent event, Error cause, base::Bytes data = {});
  void WatchPeer(Address peer);
  void StopWatching();

  ConnectionManager* manager_;
  message::Channel& channel_;
  Hook hook_;
  Redial redial_;
  const message::TrafficClass traffic_;
  uint32_t channel_id_ = 0;
  State state_ = State::kIdle;
  bool owes_goodbye_ = false;
  bool pinned_ = false;
  Address peer_;
  uint32_t peer_channel_ = 0;
  uint64_t pass_ = 0;  // These three are for the greeting that it awaits.
  KeyId callers_key_ = 0;
  std::vector<std::byte> accept_data_;
  message::CompletionQueue request_result_{1};
  message::Counter request_ended_;
  message::CompletionTarget request_target_{.queue = &request_result_, .counter = &request_ended_};
};

}  // namespace skua::cm

#endif  // SKUA_CM_CONNECTION_H_
