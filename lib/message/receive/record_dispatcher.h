// Reads the body of a fresh data packet for one endpoint: puts a stream's frames back in order, and
// hands each record, notice or chunk to the part of the engine that it is for.
//
// Everything that can be done is done before the packet is acknowledged. So a cumulative ack means
// that the records under it took effect, unless it carries their stream's held flag.

#ifndef SKUA_MESSAGE_RECEIVE_RECORD_DISPATCHER_H_
#define SKUA_MESSAGE_RECEIVE_RECORD_DISPATCHER_H_

#include <cstdint>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "message/flow/flow_control.h"
#include "message/match/receive_queue.h"
#include "message/receive/active_messages.h"
#include "message/receive/peer_receiver.h"
#include "message/rma/remote_access.h"
#include "packet/observer.h"
#include "wire/record.h"

namespace skua::message {

class RecordDispatcher {
 public:
  RecordDispatcher(MatchResources& matching, OutboundTable& outbound, RemoteAccess& remote_access,
                   FlowControl& flow, Agenda& agenda);

  ChannelTable& channels() { return channels_; }
  const ChannelTable& channels() const { return channels_; }
  ActiveMessages& active_messages() { return active_messages_; }

  // `body` is not empty.
  packet::Receipt OnBody(PeerReceiver& peer, base::Bytes body, base::Time now);

  // The same for the records of a frame that a stream of requests expects. False is a violation.
  bool TakeRequests(PeerReceiver& peer, ReceiveStream& stream, base::Bytes records);
  // Its two steps. The first is true if it has taken all, and otherwise leaves the rest in
  // `records`.
  bool TakeWholeMessages(PeerReceiver& peer, ReceiveStream& stream, base::Bytes& records);
  bool TakeOtherRequests(PeerReceiver& peer, ReceiveStream& stream, base::Bytes records);

  bool TakeReplies(PeerReceiver& peer, ReceiveStream& stream, base::Bytes records) {
    return TakeActives(peer, stream, records);
  }

  // Ends all that was on its way from the peer.
  void FailPeer(PeerReceiver& peer, Error cause);

  // Stops the transfers into a channel that has left the table, and drops its stored messages.
  void OnChannelClosed(const Channel& channel);

  void CheckInvariants() const {
    channels_.CheckInvariants();
    active_messages_.CheckInvariants();
  }

 private:
  // These return false if the peer has broken the protocol.
  bool TakeActives(PeerReceiver& peer, ReceiveStream& stream, base::Bytes records);
  bool TakeAnyRecords(PeerReceiver& peer, ReceiveStream& stream, base::Bytes records);
  std::byte* FindPlace(const PeerReceiver& peer, const ReceiveStream& stream,
                       const wire::Record& record);
  bool TakeLentRecord(PeerReceiver& peer, ReceiveStream& stream, base::Bytes records,
                      const wire::Loan& loan);
  bool TakeNotices(PeerReceiver& peer, base::Bytes notices);
  bool TakeNotice(PeerReceiver& peer, const wire::Notice& notice);
  bool TakeAnswer(PeerSender& sender, const wire::Notice& notice);

  packet::Receipt OnLoan(PeerReceiver& peer, base::Bytes body, base::Time now);
  // With a `loan`, that is the payload of the frame's one record.
  packet::Receipt OnAnyFrame(PeerReceiver& peer, base::Bytes body, const wire::Loan* loan);
  // Tells the sender what it must know of a record's outcome. Returns whether that was taken.
  bool Settle(PeerReceiver& peer, ReceiveStream& stream, Outcome outcome,
              const wire::Record& record);
  void Refuse(PeerReceiver& peer, ReceiveStream& stream, Outcome outcome,
              const wire::Record& record);
  packet::Receipt KeepEarly(ReceiveStream& stream, wire::Position position, base::Bytes records);
  bool TakeWholeMessage(const PeerReceiver& peer, uint16_t form, base::Bytes& records);
  Outcome Take(PeerReceiver& peer, ReceiveStream& stream, const wire::ParsedRecord& record);

  base::Counters& counters_;
  ChannelTable channels_;
  UnexpectedStore& store_;
  Transfers& transfers_;
  OutboundTable& outbound_;
  RemoteAccess& remote_access_;
  FlowControl& flow_;
  Agenda& agenda_;
  ActiveMessages active_messages_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_RECORD_DISPATCHER_H_
