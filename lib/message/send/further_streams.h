// The streams to one peer beyond the two that every peer has: one for each channel and traffic
// class.
//
// A stream is made at first use, with no exchange. It ends when it has been idle from one sweep to
// the next, and every packet that it sent is acknowledged, so none can arrive after its end.
//
// One flag in an ack stands for all of them. While the peer sets it, acks are kept here, and count
// when the peer vouches for them.

#ifndef SKUA_MESSAGE_SEND_FURTHER_STREAMS_H_
#define SKUA_MESSAGE_SEND_FURTHER_STREAMS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock_time.h"
#include "base/pointer_table.h"
#include "base/ring.h"
#include "message/send/send_stream.h"
#include "message/send/stream_key.h"
#include "packet/connection.h"

namespace skua::message {

class FurtherStreams {
 public:
  // An ack that covers a stream up to a position.
  struct HeldAck {
    wire::PacketNumber packet;
    wire::StreamId stream;
    wire::Position end;
  };

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

  SendStream* Find(const StreamKey& key) const { return StreamOf(by_key_.Find(key.value())); }
  SendStream* Find(wire::StreamId id) const { return StreamOf(by_id_.Find(id.value())); }

  // No stream has this key. `serial` is the last that the connection has used.
  SendStream& Open(const StreamKey& key, link::Mark mark, uint32_t& serial);

  // In the order in which they were opened.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (const std::unique_ptr<Entry>& entry : entries_) visit(entry->stream);
  }

  // Ends the streams that are due, and gives each to `on_end`.
  void Sweep(const packet::Connection& connection, base::Time now,
             absl::FunctionRef<void(wire::StreamId)> on_end);

  // Oldest first.
  base::Ring<HeldAck>& held_acks() { return held_acks_; }

  void CheckInvariants() const;

 private:
  struct Entry {
    Entry(wire::StreamId id, const StreamKey& key, link::Mark mark) : stream(id, key, mark) {}

    SendStream stream;
    std::optional<wire::Position> idle_at;  // Its progress, if the last sweep found it idle.
    bool ends = false;
  };

  static SendStream* StreamOf(Entry* entry) { return entry != nullptr ? &entry->stream : nullptr; }
  static uint64_t KeyOf(const Entry& entry) { return entry.stream.key().value(); }
  static uint64_t IdOf(const Entry& entry) { return entry.stream.id().value(); }

  base::PointerTable<Entry, &KeyOf> by_key_;
  base::PointerTable<Entry, &IdOf> by_id_;
  std::vector<std::unique_ptr<Entry>> entries_;
  base::Ring<HeldAck> held_acks_;
  base::Time last_sweep_;
  wire::PacketNumber sent_by_last_sweep_;
  bool has_swept_ = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_FURTHER_STREAMS_H_
