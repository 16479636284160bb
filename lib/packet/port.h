// A bound port: the door that its packets come in by, and the driver of its connections' timers.
//
// Receive finds a packet's connection, opens it, and predicts its header, as TCP does: the next
// data packet of a healthy connection, or a bare ack, is handled inline. All else goes the general
// way.

#ifndef SKUA_PACKET_PORT_H_
#define SKUA_PACKET_PORT_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/likely.h"
#include "link/link.h"
#include "packet/connection.h"
#include "packet/connection_table.h"
#include "packet/context.h"
#include "packet/handshake/handshaker.h"
#include "packet/observer.h"

namespace skua::packet {

class Port final : public Egress {
 public:
  Port(Context& context, Outbox& outbox, Observer& observer);

  Connection* Find(Address peer) const { return table_.Find(peer); }

  // The connection that a frame claims to be for. Nothing has been checked.
  const Connection* Peek(const link::Incoming& frame) const {
    if (frame.payload.size() < wire::kHeaderBytes) return nullptr;
    return table_.FindById(wire::HeaderView(frame.payload.data()).connection());
  }

  // In the order of their addresses.
  std::vector<Connection*> Connections() const { return table_.Connections(); }
  bool empty() const { return table_.empty(); }

  // A new connection, whose hello leaves at the next StartHandshakes. Null at the limit on peers.
  Connection* Connect(Address peer);

  // `frame` is one of a burst that stops before `end`. `above` is the observer, by its own type.
  // For a packet that was predicted it has two more methods, which can be inlined:
  //
  //   OnExpectedAck(connection, ack)                  calls Connection::Advance
  //   OnExpectedBody(connection, body, now, accept)   calls `accept()`, or Decline, or both
  template <typename Above>
  void Receive(const link::Incoming& frame, const link::Incoming* end, base::Time now,
               Above& above);

  // For a body that was not taken. Returns whether the connection still exists.
  bool Decline(Connection& connection, Receipt receipt, base::Time now);

  // A graceful close: newcomers are refused, and each connection is told to Leave when it has
  // nothing left to finish. That may end it at once, and may be repeated.
  void StartClosing() { handshaker_.StartClosing(); }
  void Leave(Connection& connection, base::Time now);

  // Ends every connection without a word to its peer.
  void CancelAll() { table_.CancelAll(); }

  // The work that falls due, for all ports of a worker.
  static void StartHandshakes(Context& context, base::Time now);
  static void FireTimers(Context& context, base::Time now);
  static void SendAcks(Context& context, base::Time now, base::Time deadline);

  void CheckInvariants() const;

 private:
  static Port& Of(const Connection& connection) { return static_cast<Port&>(connection.egress()); }

  void ReceiveFromStranger(const link::Incoming& frame, const link::Incoming* end, base::Time now);
  void ReceiveUnexpected(const link::Incoming& frame, Connection* connection, base::Time now);
  void CountDamaged(const link::Incoming& frame);
  bool Admit(Connection* connection, const wire::Packet& packet, Address sender, base::Time now);
  bool OnNumbered(Connection& connection, const wire::Packet& packet, bool congestion_mark,
                  base::Time now);
  bool OnSignal(Connection& connection, const wire::Packet& packet, base::Time now);
  void OnReset(uint32_t remote_id, Address sender, base::Time now);
  void OnTimer(Connection& connection, base::Time now);
  void SendReset(Address to, uint32_t id, base::Time now);
  void End(Connection& connection, Error cause, base::Time now);

  ConnectionTable table_;
  Observer& observer_;
  Handshaker handshaker_;
};

template <typename Above>
void Port::Receive(const link::Incoming& frame, const link::Incoming* end, base::Time now,
                   Above& above) {
  const base::Bytes datagram = frame.payload;
  if (SKUA_UNLIKELY(datagram.size() < wire::kHeaderBytes)) return CountDamaged(frame);
  const wire::HeaderView header(datagram.data());
  Connection* connection = table_.FindById(header.connection());
  if (SKUA_UNLIKELY(connection == nullptr)) return ReceiveFromStranger(frame, end, now);
  if (SKUA_UNLIKELY(!context().look_ahead.Open(connection->protection(), frame, end))) {
    return CountDamaged(frame);
  }
  const base::Bytes body = datagram.subspan(wire::kHeaderBytes);
  const auto on_news = [&](wire::PacketNumber ack) { above.OnExpectedAck(*connection, ack); };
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
