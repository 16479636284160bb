// The acceptor's half of a handshake: it answers a hello with a challenge, and opens a connection
// for the confirmation. dialer.h has the other half.
//
// It keeps nothing until its cookie comes back, and answers a stranger with no more bytes than it
// was sent.

#ifndef SKUA_PACKET_HANDSHAKE_ACCEPTOR_H_
#define SKUA_PACKET_HANDSHAKE_ACCEPTOR_H_

#include "packet/connection.h"
#include "packet/connection_table.h"
#include "packet/handshake/cookie_jar.h"
#include "packet/handshake/dialer.h"
#include "packet/handshake/introducer.h"
#include "packet/handshake/key_check.h"
#include "wire/packet.h"

namespace skua::packet {

class Acceptor {
 public:
  Acceptor(Egress& egress, ConnectionTable& table, KeyCheck& check, Dialer& dialer);

  // A hello or a confirmation.
  void OnPacket(const wire::Packet& packet, const Destination& sender, base::Time now);

  // Call before a connection leaves the table, so that its cookie cannot open it again.
  void OnEnding(const Connection& connection, base::Time now);

  // From now on, newcomers are refused.
  void StartClosing() { closing_ = true; }
  bool is_closing() const { return closing_; }

  void CheckInvariants() const { cookies_.CheckInvariants(); }

 private:
  struct Caller : Destination {
    const crypto::Key* key = nullptr;
  };

  Ends EndsOf(const wire::Header& header, const wire::Handshake& terms,
              const Destination& sender) const;
  Connection* Find(const Ends& ends) const;
  bool IsForThisShard(const wire::Header& header, const wire::Handshake& terms,
                      const Caller& sender, base::Time now);
  void OnHello(const wire::Header& header, wire::Handshake terms, const Caller& sender,
               base::Time now);
  void OnConfirm(const wire::Packet& packet, const Caller& sender, base::Time now);
  void Accept(const wire::Header& header, const Ends& ends, Opening opening, const Caller& sender,
              base::Time now);
  void Acknowledge(Connection& connection, base::Time now);
  bool RefuseNewcomer(const wire::Handshake& terms, const Ends& ends, const Caller& sender,
                      base::Time now);
  void Refuse(const wire::Handshake& terms, const Caller& sender, wire::Refusal why,
              base::Time now);

  Egress& egress_;
  ConnectionTable& table_;
  KeyCheck& check_;
  Dialer& dialer_;
  Context& context_;
  Introducer introducer_;
  bool closing_ = false;
  CookieJar cookies_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_ACCEPTOR_H_
