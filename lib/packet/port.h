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

  // In the order of their addresses.
  std::vector<Connection*> Connections() const { return table_.Connections(); }
  bool empty() const { return table_.empty(); }

  // A new connection, whose hello leaves at the next StartHandshakes. Null at the limit on peers.
  Connection* Connect(Address peer);

  // `above` is the observer, by its own type so that its calls for each packet can be inlined.
  template <typename Above>
  void Receive(std::span<const link::Incoming> frames, base::Time now, Above& above) {
    for (const link::Incoming& frame : frames)
      ReceiveOne(frame, std::to_address(frames.end()), now, above);
  }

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

  template <typename Above>
  void ReceiveOne(const link::Incoming& frame, const link::Incoming* end, base::Time now,
                  Above& above);
  void ReceiveUnexpected(const link::Incoming& frame, Connection* connection, base::Time now);
  void CountDamaged(const link::Incoming& frame);
  bool Admit(Connection* connection, const wire::Packet& packet, Address sender, base::Time now);
  bool OnNumbered(Connection& connection, const wire::Packet& packet, bool congestion_mark,
                  base::Time now);
  bool OnSignal(Connection& connection, const wire::Packet& packet, base::Time now);
  bool Decline(Connection& connection, Receipt receipt, base::Time now);
  void OnReset(uint32_t remote_id, Address sender, base::Time now);
  void OnTimer(Connection& connection, base::Time now);
  void SendReset(Address to, uint32_t id, base::Time now);
  void End(Connection& connection, Error cause, base::Time now);

  ConnectionTable table_;
  Observer& observer_;
  Handshaker handshaker_;
};

template <typename Above>
void Port::ReceiveOne(const link::Incoming& frame, const link::Incoming* end, base::Time now,
                      Above& above) {
  const base::Bytes datagram = frame.payload;
  if (datagram.size() < wire::kHeaderBytes) [[unlikely]] {
    return CountDamaged(frame);
  }
  const wire::Packet packet = {base::Load<wire::Header>(datagram.data()),
                               datagram.subspan(wire::kHeaderBytes)};
  Connection* connection = table_.FindById(packet.header.connection);
  if (!context().look_ahead.Open(connection != nullptr ? connection->protection() : Protection(),
                                 frame, end)) [[unlikely]] {
    return CountDamaged(frame);
  }
  const bool is_data = connection != nullptr && connection->ExpectsData(packet.header);
  if (frame.congestion_mark ||
      (!is_data && (connection == nullptr || !connection->ExpectsBareAck(packet)))) [[unlikely]] {
    return ReceiveUnexpected(frame, connection, now);
  }
  connection->OnExpectedPacket(packet.header, now, [&](const Content& content) {
    above.OnAcknowledged(*connection, content, /*flags=*/0);
  });
  if (!is_data) return;
  if (const Receipt receipt = above.OnBody(*connection, packet.body, now);
      receipt == Receipt::kTaken) [[likely]] {
    connection->AcceptExpected(packet.header, now);
  } else {
    Decline(*connection, receipt, now);
  }
}

}  // namespace skua::packet

#endif  // SKUA_PACKET_PORT_H_
