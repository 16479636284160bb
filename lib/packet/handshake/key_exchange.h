// The three steps of Noise in a handshake, and the sessions that come of them.
//
// The prologue is the body of the challenge, so both offers and the cookie. Each side's payload is
// its place, as Egress::PlaceAt gives it for the host at which it was reached.

#ifndef SKUA_PACKET_HANDSHAKE_KEY_EXCHANGE_H_
#define SKUA_PACKET_HANDSHAKE_KEY_EXCHANGE_H_

#include <memory>

#include "packet/connection.h"

namespace skua::packet {

std::unique_ptr<crypto::NoiseInitiator> BeginExchange(Egress& egress, const crypto::Key& key,
                                                      const wire::Handshake& terms,
                                                      Address own_host);

// These take the body of a confirmation and of an acceptance. Null, and counted, if it is wrong.
std::unique_ptr<Session> AnswerExchange(Egress& egress, const crypto::Key& key, base::Bytes body,
                                        Address own_host);
std::unique_ptr<Session> FinishExchange(Egress& egress, const Greeting& greeting, base::Bytes body);

// For a connection that is its own other end.
std::unique_ptr<Session> AgreeWithSelf(Egress& egress);

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_KEY_EXCHANGE_H_
