// The message layer's state for one connection.
//
// Almost all of it is in an Exchange, which exists only while there is traffic. A resting peer
// keeps just the positions at which its lanes go on.

#ifndef SKUA_MESSAGE_PEER_H_
#define SKUA_MESSAGE_PEER_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "message/inbound.h"
#include "message/notice_lane.h"
#include "message/send_lane.h"
#include "packet/connection.h"

namespace skua::message {

class Station;
struct ReadyTag;
struct ThrottleTag;

// The header flag by which a receiver says that its acks no longer vouch for an ordered lane.
constexpr uint8_t HeldFlag(wire::Lane lane) {
  return lane == wire::Lane::kReplies ? wire::kRepliesHeld : wire::kRequestsHeld;
}

// The receiving end of an ordered lane.
struct ReceiveLane {
  bool is_open() const { return assembly != nullptr || broken != Error::kNone; }

  wire::Position expected;
  Error broken = Error::kNone;  // Why the assembly was cut short. Its next piece is rejected.
  Inbound* assembly = nullptr;  // The payload that the next record continues.
  std::map<wire::Position, base::SizeClassPool::Block> early;
};

struct Exchange {
  explicit Exchange(NoticePool& pool) : notices(pool) {}

  SendLane& lane(bool replies) { return out[replies ? 1 : 0]; }
  SendLane& requests() { return out[0]; }
  SendLane& replies() { return out[1]; }

  bool HasUnsent() const {
    return out[0].unsent() != nullptr || out[1].unsent() != nullptr || notices.has_unsent() ||
           !bulk.empty();
  }
  bool HasUnacknowledged() const {
    return !out[0].empty() || !out[1].empty() || notices.size() != 0;
  }
  bool IsEmpty() const;

  // What a close waits for: all that needs nothing more from the peer's user, and injected
  // messages, whose sender was told that it need not wait.
  bool HasSomethingToFinish() const;

  // What the peer has made us hold on its behalf.
  size_t Debts() const { return notices.size() + answers_under_way + transfer_count; }

  std::array<SendLane, wire::kOrderedLanes> out;
  NoticeLane notices;
  OutboundList awaiting;  // Acknowledged, and waiting for the peer's answer.
  BulkList bulk;          // Those with granted bytes still to send.
  uint32_t requests_awaiting = 0;
  uint32_t writes_awaiting = 0;
  uint32_t answers_under_way = 0;  // Replies and served reads.
  uint8_t frames_since_chunk = 0;
  base::Time streaming_until;
  bool holding = false;  // What is unsent waits for company.
  bool blocked = false;  // The last attempt to send was refused, and nothing has changed since.

  // What the peer has told us.
  bool announce_only = false;
  bool paused = false;

  // What we have told the peer.
  bool told_announce_only = false;
  Outcome::Kind pause_reason = Outcome::kTaken;
  uint32_t pause_channel = 0;

  std::array<ReceiveLane, wire::kOrderedLanes> in;
  base::List<Inbound, PeerTag> transfers;
  base::List<Unexpected, PeerTag> announced;
  uint32_t transfer_count = 0;
};

class Peer final : public packet::Connection,
                   public base::ListNode<ReadyTag>,
                   public base::ListNode<ThrottleTag> {
 public:
  Peer(Station& station, packet::Port& port, Address address)
      : Connection(port, address), station_(station) {}

  Station& station() const { return station_; }

  Exchange& exchange() { return exchange_ != nullptr ? *exchange_ : Wake(); }
  Exchange* exchange_if_any() const { return exchange_.get(); }

  void StartLanes(uint32_t ours, uint32_t theirs);
  void Rest();

  wire::FlowSerial NextFlowSerial() { return ++flow_sent_; }
  bool IsNewestFlow(wire::FlowSerial serial);

  void Pin() { ++pins_; }
  void Unpin() { pins_ -= pins_ != 0 ? 1 : 0; }
  bool IsBusy() const { return pins_ != 0 || (exchange_ != nullptr && !exchange_->IsEmpty()); }

 private:
  Exchange& Wake();
  void PlaceLanes();

  Station& station_;
  std::unique_ptr<Exchange> exchange_;
  std::array<wire::Position, wire::kOrderedLanes> next_out_;  // Current only while resting.
  std::array<wire::Position, wire::kOrderedLanes> next_in_;
  wire::FlowSerial flow_sent_;
  wire::FlowSerial flow_seen_;
  uint32_t pins_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_PEER_H_
