#include "packet/handshake/path_validator.h"

#include <chrono>

#include "wire/feature_bits.h"

namespace skua::packet {
namespace {

// A token is good for between one and two of these.
constexpr base::Duration kTokenPeriod = std::chrono::seconds(4);

uint64_t TokenOf(const wire::Header& header) {
  return header.number.value() | uint64_t{header.ack.value()} << 32U;
}

uint64_t ResponseTo(uint64_t token, const Connection& connection) {
  return base::KeyedHash({connection.cookie(), 0}, {token});
}

}  // namespace

PathValidator::PathValidator(Egress& egress, ConnectionTable& table)
    : egress_(egress),
      table_(table),
      secret_{egress.context().random.Next(), egress.context().random.Next()} {}

// With the number of moves in it, a response works once.
uint64_t PathValidator::TokenFor(const Connection& connection, Address address,
                                 base::Time now) const {
  const auto period = static_cast<uint64_t>(now.time_since_epoch() / kTokenPeriod);
  return base::KeyedHash(secret_, {connection.id(), connection.moves(), address.key(), period});
}

void PathValidator::Challenge(Connection& connection, const Destination& sender, base::Time now) {
  if (!connection.Has(wire::kPathValidation)) return;
  const uint64_t token = TokenFor(connection, sender.address, now + kTokenPeriod);
  Recent& recent = recent_[token % recent_.size()];
  if (recent.token == token && now - recent.sent < connection.round_trip().probe_delay()) return;
  recent = {token, now};
  egress_.counters().Add(base::Count::kPathChallenges);
  Send(connection, wire::PacketType::kPathChallenge, token, sender, now);
}

// Whoever sent it, only the peer hears the response. That leaves from the host that was challenged.
void PathValidator::OnChallenge(Connection& connection, const wire::Header& header,
                                const Destination& sender, base::Time now) {
  if (sender.address == connection.remote()) connection.NoteOwnHost(sender.source_host);
  Send(connection, wire::PacketType::kPathResponse, ResponseTo(TokenOf(header), connection),
       {.address = connection.remote(), .source_host = sender.source_host}, now);
}

void PathValidator::OnResponse(Connection& connection, const wire::Header& header,
                               const Destination& sender, base::Time now) {
  if (sender.address == connection.remote()) return;  // To a challenge that was repeated.
  const auto answers = [&](base::Time time) {
    return TokenOf(header) == ResponseTo(TokenFor(connection, sender.address, time), connection);
  };
  if ((!answers(now + kTokenPeriod) && !answers(now)) ||
      !table_.Move(connection, sender.address, now)) {
    return egress_.counters().Add(base::Count::kDropBadPath);
  }
  connection.NoteOwnHost(sender.source_host);
  egress_.counters().Add(base::Count::kMigrations);
}

void PathValidator::Send(const Connection& connection, wire::PacketType type, uint64_t token,
                         const Destination& to, base::Time now) {
  const bool early = connection.state() == Connection::State::kConfirming;
  const wire::Header header = {.version_and_type = wire::VersionAndType(type),
                               .flags = early ? wire::kEarly : uint8_t{0},
                               .connection = connection.remote_id(),
                               .number = wire::PacketNumber(static_cast<uint32_t>(token)),
                               .ack = wire::PacketNumber(static_cast<uint32_t>(token >> 32U))};
  if (connection.session() == nullptr) return egress_.SendBare(to, header, now);
  if (egress_.BodyBuffer() != nullptr)
    egress_.PushSealed(to, *connection.session(), header, {}, now);
}

}  // namespace skua::packet
