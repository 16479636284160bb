// A bound port: the door that its packets come in by, and the driver of its connections' timers.
//
// Receive finds a packet's connection, opens it, and predicts its header, as TCP does: the next
// data packet of a healthy connection, or a bare ack, is handled inline. All else goes the general
// way. A port with keys opens packets otherwise, and takes them in the same way.

#ifndef SKUA_PACKET_PORT_H_
#define SKUA_PACKET_PORT_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/likely.h"
#include "link/link.h"
#include "packet/connection.h"
#include "packet/connection_table.h"
#include "packet/context.h"
#include "packet/handshake/acceptor.h"
#include "packet/handshake/dialer.h"
#include "packet/handshake/key_changer.h"
#include "packet/handshake/key_check.h"
#include "packet/handshake/path_validator.h"
#include "packet/handshake/rail_prober.h"
#include "packet/handshake/reset_prover.h"
#include "packet/observer.h"
#include "packet/ring_turn.h"

namespace skua::packet {

class Port final : public Egress, private KeyedPort {
 public:
  Port(Context& context, Outbox& outbox, Observer& observer);
  ~Port();

  Connection* Find(Address peer) const { return table_.Find(peer); }

  // The connection that a frame claims to be for. Nothing has been checked.
  const Connection* Peek(const link::Incoming& frame) const {
    if (frame.payload.size() < wire::kHeaderBytes) return nullptr;
    return table_.FindById(wire::HeaderView(frame.payload.data()).connection());
  }

  // In the order of their addresses.
  std::vector<Connection*> Connections() const { return table_.Connections(); }
  bool empty() const { return table_.empty(); }

  // A new connection, whose hello leaves at the next StartHandshakes. Null at the limit on peers,
  // or on their hosts.
  Connection* Connect(Address peer);

  // `frame` is one of a burst that stops before `end`. `above` is the observer, by its own type.
  // For a packet that was predicted it has two more methods, which can be inlined:
  //
  //   OnExpectedAck(connection, ack)                  calls Connection::Advance
  //   OnExpectedBody(connection, body, now, accept)   calls `accept()`, or Decline, or both
  template <typename Above>
  void Receive(const link::Incoming& frame, const link::Incoming* end, base::Time now,
               Above& above);

  // In its place, on a port with keys.
  template <typename Above>
  void ReceiveKeyed(const link::Incoming& frame, base::Time now, Above& above);

  // For a frame that has come by a further rail, with or without keys.
  void ReceiveOnRail(link::Incoming frame, size_t rail, base::Time now);

  // A turn of a local connection, for which ring_turn.h says what `above` has. Returns the frames
  // that it has taken.
  template <typename Above>
  size_t ReceiveLocally(Connection& connection, size_t budget, base::Time now, Above& above);

  // The first call comes before any frame. Later keys wait for TakeNewKeys, since that may end the
  // very connection whose handler is running.
  absl::Status SetKeys(crypto::SharedKeyring keys);

  // For each port that has been given `old`.
  static absl::Status ReplaceKeys(Context& context, const crypto::Keyring* old,
                                  const crypto::SharedKeyring& keys);

  void OnTrouble(const link::Trouble& trouble, base::Time now);

  // For a body that was not taken. Returns whether the connection still exists.
  bool Decline(Connection& connection, Receipt receipt, base::Time now);

  // Ends the connection as its deadline would.
  void GiveUp(Connection& connection, base::Time now) {
    End(connection, connection.DiagnoseSilence(now).error, now);
  }

  // Asks whether anything lives at `peer`, and keeps no state: it is a probe for a connection that
  // cannot exist, which draws a reset.
  void Knock(Address peer, base::Time now);

  // A graceful close: newcomers are refused, and each connection is told to Leave when it has
  // nothing left to finish. That may end it at once, and may be repeated.
  void StartClosing() { acceptor_.StartClosing(); }
  void Leave(Connection& connection, base::Time now);

  // Ends every connection without a word to its peer. But after a close that has run out of time,
  // and if all that was accepted has taken effect, neighbours hear that it was one.
  void CancelAll(bool has_taken_effect);

  // For a port that other workers use too. The hook sees each frame that names none of our
  // connections, unless it is known to be damaged, and returns true to take it.
  using StrangerHook = std::function<bool(const link::Incoming& frame)>;
  void SetStrangerHook(StrangerHook hook) { stranger_hook_ = std::move(hook); }
  bool HasConnection(uint32_t id, uint32_t remote_id) const {
    const Connection* connection = table_.FindById(id);
    return connection != nullptr && connection->remote_id() == remote_id;
  }

  // For that hook: whether a hello or a confirmation is from a caller who has one of our keys, if
  // we have any. If not, it has been dealt with.
  bool Admits(const link::Incoming& frame, base::Time now);

  bool SendsTo(uint32_t remote_id, Address likely) const {
    return table_.FindByRemoteId(remote_id, likely) != nullptr;
  }

  // For a frame that another shard's hook has taken. Both have keys, or neither.
  void ReceiveHandedOver(const link::Incoming& frame, base::Time now);

  // In place of a random one, to tell such a port which worker is wanted. Before the first Connect.
  void SetIncarnation(uint64_t incarnation) { dialer_.set_incarnation(incarnation); }

  // The work that falls due, for all ports of a worker.
  static void StartHandshakes(Context& context, base::Time now);
  static void TakeNewKeys(Context& context, base::Time now);
  static void FireTimers(Context& context, base::Time now);
  static void SendAcks(Context& context, base::Time now, base::Time deadline);
  static void SendLocalAcks(Context& context);
  static size_t PollRings(Context& context, size_t budget, base::Time now) {
    return context.neighbours.Poll(budget, now, [now](const RingPair& rings, size_t most) {
      auto& connection = *static_cast<Connection*>(rings.owner());
      return Of(connection).observer_.OnRings(connection, most, now);
    });
  }

  void CheckInvariants() const;

 private:
  static Port& Of(const Connection& connection) { return static_cast<Port&>(connection.egress()); }

  static wire::Packet PacketIn(const link::Incoming& frame) {
    return {base::Load<wire::Header>(frame.payload.data()),
            frame.payload.subspan(wire::kHeaderBytes)};
  }
  static bool IsHandshake(wire::PacketType type) {
    return (type >= wire::PacketType::kHello && type <= wire::PacketType::kRefuse) ||
           type == wire::PacketType::kAccept;
  }
  static Error CauseOfReset(const Connection& connection) {
    return connection.state() == Connection::State::kOpen ? Error::kPeerReset : Error::kNone;
  }

  template <typename Above>
  void Take(Connection* connection, const link::Incoming& frame, base::Time now, Above& above);

  // On a port with keys: the connection whose session may open the frame, and the rest.
  Connection* FindSealer(const link::Incoming& frame) const {
    if (SKUA_UNLIKELY(frame.payload.size() < wire::kHeaderBytes)) return nullptr;
    const wire::HeaderView header(frame.payload.data());
    Connection* connection = table_.FindById(header.connection());
    return connection != nullptr && connection->session() != nullptr && wire::IsSealed(header)
               ? connection
               : nullptr;
  }
  bool Open(Connection& connection, link::Incoming& frame, base::Time now) {
    frame.payload = connection.session()->Open(key_context(), frame.payload);
    if (SKUA_UNLIKELY(frame.payload.empty())) return false;
    if (SKUA_UNLIKELY(outbox().tap() != nullptr)) ShowOpened(frame, now);
    return true;
  }
  void ShowOpened(link::Incoming frame, base::Time now);
  void ReceiveUnopened(const link::Incoming& frame, bool may_pass_on, base::Time now);
  void OnSignedReset(const wire::Packet& packet, base::Time now);
  void TakeNewKeys(base::Time now);

  void ReceiveFromStranger(const link::Incoming& frame, const link::Incoming* end, base::Time now);
  void ReceiveUnexpected(const link::Incoming& frame, Connection* connection, base::Time now);
  void OnHandshake(const wire::Packet& packet, const Destination& sender, base::Time now);
  void CountDamaged(const link::Incoming& frame);
  void OnUnknown(const wire::Header& header, const Destination& sender, base::Time now);
  void OnPathPacket(Connection& connection, const wire::Packet& packet, const link::Incoming& frame,
                    base::Time now);
  void OnPiece(Connection& connection, const wire::Packet& packet, link::Incoming frame,
               base::Time now);
  bool Admit(Connection& connection, const wire::Packet& packet, base::Time now);
  bool HasMoved(const Connection& connection, const wire::Packet& packet, Address source) const;
  bool MustStayOpen(const Connection& connection) const;
  bool OnNumbered(Connection& connection, const wire::Packet& packet, bool congestion_mark,
                  base::Time now);
  bool OnSignal(Connection& connection, const wire::Packet& packet, base::Time now);
  void OnReset(uint32_t remote_id, Address sender, base::Time now);
  void OnTimer(Connection& connection, base::Time now);
  void OnJunk(Connection& connection, base::Time now);
  void OnNeighbourEnded(Connection& connection, wire::Ending ending, base::Time now);
  void SendReset(Connection& connection, base::Time now);
  void SendReset(const Destination& to, uint32_t id, uint32_t peers_id, base::Time now);
  void End(Connection& connection, Error cause, base::Time now);

  ConnectionTable table_;
  StrangerHook stranger_hook_;
  Observer& observer_;
  KeyCheck key_check_;
  Dialer dialer_;
  Acceptor acceptor_;
  PathValidator validator_;
  ResetProver resets_;
  KeyChanger key_changer_;
  RailProber rail_prober_;
  crypto::SharedKeyring latest_keys_;
  size_t rail_ = 0;  // That of the frame which is being taken.
};

template <typename Above>
void Port::Receive(const link::Incoming& frame, const link::Incoming* end, base::Time now,
                   Above& above) {
  const base::Bytes datagram = frame.payload;
  if (SKUA_UNLIKELY(datagram.size() < wire::kHeaderBytes)) return CountDamaged(frame);
  const wire::HeaderView header(datagram.data());
  Connection* connection = table_.FindById(header.connection());
  if (SKUA_UNLIKELY(connection == nullptr)) return ReceiveFromStranger(frame, end, now);
  if (SKUA_UNLIKELY(!context().look_ahead.Open(frame, end))) return CountDamaged(frame);
  Take(connection, frame, now, above);
}

template <typename Above>
void Port::ReceiveKeyed(const link::Incoming& frame, base::Time now, Above& above) {
  Connection* connection = FindSealer(frame);
  if (SKUA_UNLIKELY(connection == nullptr))
    return ReceiveUnopened(frame, /*may_pass_on=*/true, now);
  link::Incoming opened = frame;
  if (SKUA_LIKELY(Open(*connection, opened, now))) Take(connection, opened, now, above);
}

template <typename Above>
size_t Port::ReceiveLocally(Connection& connection, size_t budget, base::Time now, Above& above) {
  using Result = typename RingTurn<Above>::Result;
  RingTurn<Above> turn(connection, above, now);
  const Result result = turn.Run(budget);
  if (SKUA_LIKELY(result == Result::kNothing)) return turn.frames();
  if (result == Result::kJunk) {
    OnJunk(connection, now);
  } else if (result == Result::kViolation) {
    Decline(connection, Receipt::kViolation, now);
  } else {
    OnNeighbourEnded(connection, turn.ending(), now);
  }
  return turn.frames();
}

template <typename Above>
void Port::Take(Connection* connection, const link::Incoming& frame, base::Time now, Above& above) {
  const wire::HeaderView header(frame.payload.data());
  const base::Bytes body = frame.payload.subspan(wire::kHeaderBytes);
  const auto on_news = [&](wire::PacketNumber ack) { above.OnExpectedAck(*connection, ack); };
  if (SKUA_UNLIKELY(frame.source != connection->remote())) {
    return ReceiveUnexpected(frame, connection, now);
  }
  if (SKUA_UNLIKELY(frame.congestion_mark || !connection->ExpectsData(header) ||
                    !connection->TakeExpectedAck(header, now, on_news))) {
    if (frame.congestion_mark || !connection->ExpectsBareAck(header, body) ||
        !connection->TakeExpectedAck(header, now, on_news)) {
      ReceiveUnexpected(frame, connection, now);
    }
    return;
  }
  above.OnExpectedBody(*connection, body, now,
                       [&] { connection->AcceptExpected(context(), header, now); });
}

}  // namespace skua::packet

#endif  // SKUA_PACKET_PORT_H_
