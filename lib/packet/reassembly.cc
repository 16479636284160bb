#include "packet/reassembly.h"

#include <chrono>
#include <new>
#include <utility>

namespace skua::packet {

std::optional<Reassembly::Whole> Reassembly::Add(const wire::Packet& piece, bool congestion_mark,
                                                 base::Counters& counters, base::Time now) try {
  const wire::Piece part = wire::Piece::Of(piece.header);
  const Key key = {piece.header.connection, piece.header.number.value(), part.packet_bytes,
                   part.count};
  auto found = partials_.find(key);
  if (found == partials_.end()) {
    std::vector<std::byte> room(part.packet_bytes);
    found = partials_.try_emplace(key).first;
    found->second.key = key;
    found->second.begun = now;
    found->second.whole.bytes = std::move(room);
    by_age_.PushBack(found->second);
    bytes_ += CostOf(key);
    Expire(counters, now);
  }
  Partial& partial = found->second;
  base::Copy(&partial.whole.bytes[part.offset()], piece.body.data(), piece.body.size());
  partial.whole.congestion_mark |= congestion_mark;
  if (partial.arrived.set(part.index).count() != part.count) return std::nullopt;
  Whole whole = std::move(partial.whole);
  Remove(partial);
  return whole;
} catch (const std::bad_alloc&) {
  counters.Add(base::Count::kDropPiece);
  return std::nullopt;
}

void Reassembly::Expire(base::Counters& counters, base::Time now) {
  while (const Partial* oldest = by_age_.front()) {
    if (bytes_ <= kMostBytes && now - oldest->begun < std::chrono::seconds(1)) return;
    counters.Add(base::Count::kDropPiece);
    Remove(*oldest);
  }
}

void Reassembly::Remove(const Partial& partial) {
  const Key key = partial.key;
  bytes_ -= CostOf(key);
  partials_.erase(key);
}

}  // namespace skua::packet
