// Connections between endpoints. Each is a pair of channels on an ordinary peer, so any number of
// them share one port, one handshake and one window.
//
// They are set up with active messages, each of which names the channel that it concerns:
//
//   request  client to listener    the client's channel, and connection data
//   reject   listener to client    connection data
//   refer    listener to client    the port that will answer, for the client to watch instead
//   greet    client to that port   nothing: it only makes the two peers
//   accept   that port to client   the acceptor's channel, and connection data
//   goodbye  either way, once      the sender sends no more
//
// An accept and a goodbye travel in the stream of the connection's data, which they come before and
// after. A listener and the port that accepts may belong to different engines.

#ifndef SKUA_CM_CONNECTION_H_
#define SKUA_CM_CONNECTION_H_

#include <cstdint>
#include <functional>

#include "base/bytes.h"
#include "base/hash_table.h"
#include "message/endpoint.h"

namespace skua::cm {

inline constexpr size_t kMaxConnectionDataBytes = 256;

// The client's end of a connection that it has asked for.
struct ConnectionRequest {
  Address client;
  uint32_t channel = 0;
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

 private:
  friend class Connection;
  enum class Signal : uint8_t { kRequest, kReject, kRefer, kGreet, kAccept, kGoodbye };

  Error Send(Address to, Signal signal, uint32_t channel, uint64_t detail = 0,
             base::Bytes data = {}, message::CompletionTarget* target = nullptr,
             message::TrafficClass traffic = {});
  void OnMessage(const ActiveMessage& message);
  void OnPeerDown(const PeerEvent& event);
  uint32_t Add(Connection& connection);

  message::Engine& engine_;
  message::Endpoint& endpoint_;
  uint32_t next_channel_;
  message::CompletionTarget unreported_;
  RequestHook on_request_;
  base::HashMap<uint32_t, Connection*> connections_;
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

  // One of these two, once. Accept is followed by no kConnected: success is that event.
  Error Connect(Address listener, base::Bytes data);
  Error Accept(const ConnectionRequest& request, base::Bytes data);

  // Says goodbye, after what has been sent. Messages that have arrived can still be received.
  void Shutdown();

  // Where requests go, once connected.
  Address peer() const { return peer_; }
  uint32_t peer_channel() const { return peer_channel_; }

 private:
  friend class ConnectionManager;
  enum class State : uint8_t { kIdle, kConnecting, kConnected, kEnded };

  void OnAccept(Address acceptor, uint32_t channel, base::Bytes data);
  void OnRefer(Address acceptor);
  void End(ConnectionEvent event, Error cause, base::Bytes data = {});
  void WatchPeer(Address peer);

  ConnectionManager& manager_;
  Hook hook_;
  const message::TrafficClass traffic_;
  uint32_t channel_id_ = 0;
  State state_ = State::kIdle;
  bool owes_goodbye_ = false;
  bool pinned_ = false;
  Address peer_;
  uint32_t peer_channel_ = 0;
  message::CompletionQueue request_result_{1};
  message::Counter request_ended_;
  message::CompletionTarget request_target_{.queue = &request_result_, .counter = &request_ended_};
};

}  // namespace skua::cm

#endif  // SKUA_CM_CONNECTION_H_
