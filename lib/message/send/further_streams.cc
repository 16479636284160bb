#include "message/send/further_streams.h"

#include <chrono>

#include "base/invariant.h"

namespace skua::message {

SendStream& FurtherStreams::Open(const StreamKey& key, link::Mark mark, uint32_t& serial) {
  wire::StreamId id;
  while (!id.is_further() || Find(id) != nullptr) {
    id = wire::StreamId(++serial, key.traffic.priority, key.replies);
  }
  by_key_.Reserve();
  by_id_.Reserve();
  Entry& entry = *entries_.emplace_back(std::make_unique<Entry>(id, key, mark));
  by_key_.Insert(entry);
  by_id_.Insert(entry);
  return entry.stream;
}

void FurtherStreams::Sweep(const packet::Connection& connection, base::Time now,
                           absl::FunctionRef<void(wire::StreamId)> on_end) {
  constexpr base::Duration kSweepInterval = std::chrono::milliseconds(900);
  if (has_swept_ &&
      (now - last_sweep_ < kSweepInterval || connection.oldest_sent() < sent_by_last_sweep_)) {
    return;
  }
  has_swept_ = true;
  last_sweep_ = now;
  sent_by_last_sweep_ = connection.next_to_send();
  for (const std::unique_ptr<Entry>& entry : entries_) {
    const SendStream& stream = entry->stream;
    const bool stays_idle = entry->idle_at == stream.progress() && stream.is_idle();
    entry->idle_at = stream.is_idle() ? std::optional(stream.progress()) : std::nullopt;
    entry->ends = stays_idle;
    if (stays_idle) on_end(stream.id());
  }
  std::erase_if(entries_, [this](const std::unique_ptr<Entry>& entry) {
    if (!entry->ends) return false;
    by_key_.Erase(*entry);
    by_id_.Erase(*entry);
    return true;
  });
}

void FurtherStreams::CheckInvariants() const {
  by_key_.CheckInvariants();
  by_id_.CheckInvariants();
  SKUA_INVARIANT(by_key_.size() == entries_.size() && by_id_.size() == entries_.size());
}

}  // namespace skua::message
