// Chooses the next frame for each peer that has something to send, and builds it.
//
// Peers take turns. For one peer the order is: resends, notices, replies, requests, and then bulk
// chunks, which get one frame in eight even when small messages never pause.

#ifndef SKUA_MESSAGE_SENDER_H_
#define SKUA_MESSAGE_SENDER_H_

#include <cstddef>

#include "base/clock_time.h"
#include "message/peer.h"
#include "wire/notice.h"
#include "wire/packet.h"

namespace skua::message {

struct Shared;

class Sender {
 public:
  explicit Sender(Shared& shared) : shared_(shared) {}

  // Queues an operation. With `more`, or if its peer is busy, it waits for company.
  void Submit(Outbound& operation, bool more);

  // The second half of Submit, for a lane that has grown in another way.
  void Schedule(Peer& peer, bool is_reply, bool more);

  void Notify(Peer& peer, const wire::Notice& notice);

  // Something has happened that may let the peer send.
  void Wake(Peer& peer);

  // Retires what the packet with this header has acknowledged.
  void OnAcknowledged(Peer& peer, const wire::Header& header);

  // Builds up to about one burst. With `coalesce`, what is worth holding back stays.
  void Run(base::Time now, bool coalesce);

  bool has_work() const { return !ready_.empty(); }

  // The last Run stopped for lack of link buffers.
  bool starved() const { return starved_; }

 private:
  enum class Step : uint8_t { kSent, kNothing, kMore, kBlocked, kStarved };

  void MarkReady(Peer& peer);
  bool IsWorthHolding(Peer& peer, base::Time now) const;
  Step Serve(Peer& peer, base::Time now, size_t burst, size_t& frames);
  Step SendOne(Peer& peer, base::Time now);
  bool Resend(Peer& peer, std::byte* to, base::Time now);
  bool SendRecords(Peer& peer, wire::Lane which, base::MutableBytes room, base::Time now);
  bool Start(Outbound& operation, size_t frame_room);
  bool ChooseForm(Outbound& operation, size_t frame_room);
  void SendChunk(Peer& peer, base::MutableBytes room, base::Time now);

  Shared& shared_;
  base::List<Peer, ReadyTag> ready_;
  bool starved_ = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SENDER_H_
