// The inside of a ReceiveQueue: pairs messages with receives, and starts the transfer between them.

#ifndef SKUA_MESSAGE_MATCHER_H_
#define SKUA_MESSAGE_MATCHER_H_

#include <skua/types.h>

#include <cstdint>
#include <optional>

#include "message/inbound.h"
#include "message/posted_index.h"
#include "message/receive_queue.h"
#include "message/tag_table.h"
#include "wire/record.h"

namespace skua::message {

struct Shared;

class Matcher {
 public:
  explicit Matcher(Shared& shared) : shared_(shared) {}
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;
  ~Matcher() { CancelAll({}); }

  // As in ReceiveQueue.
  Error Post(const Receive& receive);
  std::optional<Completion> Peek(const Pattern& pattern, PeekAction action, void* context);
  Error ReceiveClaimed(const Receive& receive);
  std::optional<Completion> DiscardClaimed(void* context);
  bool Cancel(void* context, const Reporter& reporter);
  void CancelAll(const Reporter& reporter);
  size_t posted() const { return posted_.size(); }

  // The first record of a message has arrived.
  Outcome Deliver(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record);

  // The short way, for the plain messages at the front of `records` that each fit a plain receive.
  // Takes those off, and returns their number.
  uint32_t DeliverPlain(Address source, const Inbox& inbox, base::Bytes& records);

  // Drops the messages that came in by `inbox`.
  void Purge(const Inbox& inbox);

  // Takes a stored message out of the queue.
  void Unlist(Unexpected& message);

  // One write into a multi-receive buffer has ended. Returns whether that released the buffer.
  static bool EndWrite(Shared& shared, Posted& buffer);

 private:
  using ArrivalList = base::List<Unexpected, ArrivalTag>;

  Posted* Create(const Receive& receive, Error& error);
  Posted* FindReceive(const Envelope& envelope);
  Unexpected* FindMessage(const Pattern& pattern);
  Unexpected* FindClaimed(void* context);
  void MatchStored(Posted& posted);
  Outcome Store(Peer& peer, const Envelope& envelope, const wire::ParsedRecord& record);

  // These use up `posted`, or a part of it if it is a multi-receive buffer.
  void Complete(Posted& posted, const Envelope& envelope, base::Bytes payload, Error error);
  Inbound& StartTransfer(Posted& posted, Peer& peer, const Envelope& envelope);
  Segments Carve(Posted& posted, const Envelope& envelope, Completion& completion);
  void Consume(Posted& posted, Unexpected& message);

  void Close(Posted& posted);
  void End(Posted& posted, const Reporter& reporter, Error error);
  void Discard(Unexpected& message, Error error);

  Shared& shared_;
  PostedIndex posted_;
  uint64_t next_order_ = 0;
  TagTable<Unexpected> by_tag_;
  ArrivalList arrived_;
  ArrivalList claimed_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCHER_H_
