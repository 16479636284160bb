// Says when our acks count for a peer's further streams.
//
// An ack must not complete a record that we have refused, so from a refusal until the peer has
// acknowledged its notice, all acks carry one held flag. Then a vouch tells the peer that they
// count after all. If there has been another refusal by then, the flag stays, and the vouch reaches
// only as far as that one. So however often one stream is refused, the others' completions are late
// by three round trips at most.

#ifndef SKUA_MESSAGE_RECEIVE_VOUCHING_H_
#define SKUA_MESSAGE_RECEIVE_VOUCHING_H_

#include <cstdint>
#include <optional>

#include "message/send/peer_sender.h"
#include "wire/packet.h"

namespace skua::message {

class Vouching {
 public:
  bool is_holding() const { return is_holding_; }

  // The notice of a refusal has just been queued.
  void OnRefusal(PeerSender& sender) {
    packet::Connection& connection = sender.connection();
    latest_notice_ = sender.notices().retired() + sender.notices().size();
    if (!is_holding_) {
      is_holding_ = true;
      awaited_notice_ = latest_notice_;
      connection.SetStandingFlag(wire::kStreamsHeld, true);
    } else if (!next_doubtful_) {
      // The packet of the refused record may have been accepted already.
      next_doubtful_ = connection.next_to_receive() - 1;
    }
  }

  void OnNoticesRetired(PeerSender& sender) {
    if (!is_holding_ || static_cast<int32_t>(sender.notices().retired() - awaited_notice_) < 0) {
      return;
    }
    packet::Connection& connection = sender.connection();
    is_holding_ = static_cast<int32_t>(sender.notices().retired() - latest_notice_) < 0;
    awaited_notice_ = latest_notice_;
    connection.SetStandingFlag(wire::kStreamsHeld, is_holding_);
    const wire::PacketNumber before = is_holding_ ? *next_doubtful_ : connection.next_to_receive();
    next_doubtful_.reset();
    sender.Notify({.kind = wire::NoticeKind::kVouch, .before = before});
  }

 private:
  bool is_holding_ = false;

  // As counts of the notices up to and including one.
  uint32_t awaited_notice_ = 0;
  uint32_t latest_notice_ = 0;

  // No refusal after the awaited one concerns a packet before this.
  std::optional<wire::PacketNumber> next_doubtful_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_VOUCHING_H_
