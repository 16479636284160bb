// Reads the body of a fresh data packet: puts ordered frames back in order, and hands each record,
// notice or chunk to the part of the engine that it is for.
//
// Everything that can be done is done before the packet is acknowledged. So a cumulative ack means
// that the records under it took effect, unless it carries the lane's held flag.

#ifndef SKUA_MESSAGE_RECEIVER_H_
#define SKUA_MESSAGE_RECEIVER_H_

#include <cstdint>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "message/peer.h"
#include "wire/record.h"

namespace skua::message {

struct Shared;

class Receiver {
 public:
  enum class Result : uint8_t {
    kTaken,
    kNoMemory,  // Not to be acknowledged: it will come again.
    kViolation,
  };

  explicit Receiver(Shared& shared) : shared_(shared) {}

  Result OnBody(Peer& peer, base::Bytes body, base::Time now);

 private:
  Result OnOrdered(Peer& peer, wire::Lane which, base::Bytes body);
  Result StoreEarly(ReceiveLane& lane, wire::Position position, base::Bytes records);
  Result TakeStored(Peer& peer, wire::Lane which, ReceiveLane& lane);
  bool TakeRecords(Peer& peer, wire::Lane which, ReceiveLane& lane, base::Bytes records);
  bool TakeAnyRecords(Peer& peer, wire::Lane which, ReceiveLane& lane, base::Bytes records);
  Outcome Take(Peer& peer, wire::Lane which, ReceiveLane& lane, const wire::ParsedRecord& record);
  bool TakeNotices(Peer& peer, base::Bytes notices);

  Shared& shared_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVER_H_
