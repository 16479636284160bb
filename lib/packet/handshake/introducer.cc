#include "packet/handshake/introducer.h"

#include <chrono>
#include <utility>

#include "base/keyed_hash.h"
#include "crypto/hash.h"
#include "wire/feature_bits.h"
#include "wire/ring.h"

namespace skua::packet {
namespace {

using link::Attempt;
using Role = RingTerms::Role;

bool OfferRings(const wire::Handshake& terms) {
  return (terms.initiator.features & terms.acceptor.features & wire::kLocalRings) != 0;
}

// When hundreds of ranks meet at once, the system's queues fill for a while.
bool IsWorthRepeating(Attempt attempt, base::Duration age, const Settings& settings) {
  return attempt == Attempt::kLater && age < base::Duration(settings.peer_timeout) / 4;
}

}  // namespace

uint64_t Introducer::MarkOf(const wire::Offer& initiator) const {
  if (egress_.host_id() == 0) return 0;
  return base::KeyedHash({egress_.host_id(), 0}, {initiator.incarnation, initiator.connection});
}

uint32_t Introducer::DoorFor(const wire::Handshake& hello) const {
  return OfferRings(hello) && hello.cookie == MarkOf(hello.initiator) ? host().OpenDoor() : 0;
}

link::Introduction Introducer::Introduce(const link::Line& line, const wire::Handshake& terms,
                                         const crypto::Key* key, Role role, uint64_t stamp) const {
  link::Introduction introduction = {.ticket = terms.cookie, .first_stamp = stamp};
  if (key == nullptr) return introduction;
  struct Signed {
    wire::Handshake terms;
    uint64_t line;
    uint64_t stamp;
  } const body = {terms, line.identity(), stamp};
  // No packet has the version zero.
  const wire::Header header = {.number = wire::PacketNumber(static_cast<uint32_t>(role))};
  base::Store(introduction.signature.data(),
              egress_.key_context().Sign(*key, header, base::BytesOf(body)));
  return introduction;
}

bool Introducer::IsGenuine(const link::Introduction& theirs, const link::Line& line,
                           const wire::Handshake& terms, const crypto::Key* key, Role role) const {
  const link::Introduction right = Introduce(line, terms, key, role, theirs.first_stamp);
  if (crypto::AreEqual(base::BytesOf(right), base::BytesOf(theirs))) return true;
  egress_.counters().Add(base::Count::kDropAuthentication);
  return false;
}

bool Introducer::Call(uint32_t door, const wire::Handshake& terms, const crypto::Key* key,
                      base::Duration age, RingTerms& rings) const {
  if (!OfferRings(terms)) return true;
  RingTerms offered = {.role = Role::kInitiator, .our_stamp = egress_.context().random.Next()};
  Attempt attempt = host().Call(door, wire::kRingPairBytes, offered.line);
  if (attempt == Attempt::kDone) {
    attempt =
        offered.line->Say(Introduce(*offered.line, terms, key, offered.role, offered.our_stamp));
  }
  if (attempt == Attempt::kDone) rings = std::move(offered);
  return !IsWorthRepeating(attempt, age, egress_.context().settings);
}

bool Introducer::Answer(const wire::Handshake& terms, const crypto::Key* key, base::Duration age,
                        RingTerms& rings) const {
  link::Line* line =
      OfferRings(terms) ? host().FindCaller(terms.cookie, wire::kRingPairBytes) : nullptr;
  if (line == nullptr) return true;
  link::Introduction theirs;
  const uint64_t stamp = egress_.context().random.Next();
  const Attempt attempt =
      line->Hear(theirs) == Attempt::kDone && IsGenuine(theirs, *line, terms, key, Role::kInitiator)
          ? line->Say(Introduce(*line, terms, key, Role::kAcceptor, stamp))
          : Attempt::kRefused;
  if (IsWorthRepeating(attempt, age, egress_.context().settings)) return false;
  RingTerms taken = {host().TakeCaller(terms.cookie), Role::kAcceptor, stamp, theirs.first_stamp};
  if (attempt == Attempt::kDone) rings = std::move(taken);
  return true;
}

bool Introducer::Conclude(const wire::Handshake& terms, const crypto::Key* key,
                          RingTerms& rings) const {
  if (rings.line == nullptr) return true;
  link::Introduction theirs;
  const Attempt attempt = rings.line->Hear(theirs);
  if (attempt == Attempt::kLater) {
    rings.line.reset();
    return true;
  }
  rings.their_stamp = theirs.first_stamp;
  return attempt == Attempt::kDone && IsGenuine(theirs, *rings.line, terms, key, Role::kAcceptor);
}

RingTerms Introducer::WithSelf(const wire::Offer& offer) const {
  if (!OfferRings({offer, offer})) return {};
  const uint64_t stamp = egress_.context().random.Next();
  return {host().Loop(wire::kRingPairBytes), Role::kBoth, stamp, stamp};
}

}  // namespace skua::packet
