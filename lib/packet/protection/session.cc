#include "packet/protection/session.h"

namespace skua::packet {

Session::Session(const KeyContext& context, const crypto::Agreement& agreement)
    : sent_(context.options().first_count),
      received_(context.options().first_count),
      send_key_(agreement.send),
      receive_key_(agreement.receive),
      terms_{.binding = agreement.binding, .peers_place = agreement.peers_payload} {}

void Session::WakeFor(KeyContext& context, const std::byte* header) {
  const wire::PacketType type = wire::HeaderView(header).type();
  if (awake_ != nullptr || (type != wire::PacketType::kData && type != wire::PacketType::kPiece)) {
    return;
  }
  auto awake = std::make_unique<Awake>(received_);
  awake->send.emplace(context.suite().packet_gcm, send_key_);
  awake->receive.emplace(context.suite().packet_gcm, receive_key_);
  awake_ = std::move(awake);
}

[[gnu::noinline]] void Session::SealUnusual(KeyContext& context, base::MutableBytes frame,
                                            base::Bytes tail) {
  if (context.options().on_seal) context.options().on_seal(send_key_, sent_);
  WakeFor(context, frame.data());
  if (awake_ != nullptr) {
    SealWith(*awake_->send, frame, tail);
  } else {
    crypto::PacketGcm cipher(context.suite().packet_gcm, send_key_);
    SealWith(cipher, frame, tail);
  }
  if (sent_ % wire::kPacketsPerKey == 0) {
    send_key_ = context.suite().NextKey(send_key_);
    if (awake_ != nullptr) awake_->send.emplace(context.suite().packet_gcm, send_key_);
    context.counters().Add(base::Count::kRekeys);
  }
  if (awake_ != nullptr && !context.options().on_seal) {
    awake_->unusual_seal = sent_ | (wire::kPacketsPerKey - 1);
  }
}

[[gnu::noinline]] base::Bytes Session::OpenUnusual(KeyContext& context, uint32_t low,
                                                   base::Bytes datagram) {
  const int64_t ahead = static_cast<int32_t>(low - static_cast<uint32_t>(received_));
  const uint64_t count = received_ + ahead;
  if (ahead < 0 &&
      (awake_ == nullptr || count > received_ || !awake_->seen.IsFresh(count, received_))) {
    return Drop(context, base::Count::kDropReplay);
  }
  if (!OpenInTurn(context, count, datagram)) return Drop(context, base::Count::kDropAuthentication);
  WakeFor(context, context.clear_packet());
  if (awake_ != nullptr) awake_->seen.Add(count, received_);
  if (ahead >= 0) received_ = count + 1;
  return {context.clear_packet(), datagram.size() - wire::kTagBytes};
}

// With the key whose turn the count lies in. No peer loses all the packets of a turn and lives.
bool Session::OpenInTurn(KeyContext& context, uint64_t count, base::Bytes datagram) {
  const auto open_once = [&](const SecretKey& key) {
    crypto::PacketGcm cipher(context.suite().packet_gcm, key);
    return OpenWith(context, cipher, count, datagram);
  };
  const uint64_t turn = count / wire::kPacketsPerKey;
  if (turn == ReceivingTurn()) {
    return awake_ != nullptr ? OpenWith(context, *awake_->receive, count, datagram)
                             : open_once(receive_key_);
  }
  if (turn < ReceivingTurn()) return awake_->previous && open_once(*awake_->previous);
  if (turn > ReceivingTurn() + 1) return false;
  const SecretKey next = context.suite().NextKey(receive_key_);
  if (!open_once(next)) return false;
  WakeFor(context, context.clear_packet());
  if (awake_ != nullptr) {
    awake_->previous = receive_key_;
    awake_->receive.emplace(context.suite().packet_gcm, next);
  }
  receive_key_ = next;
  return true;
}

[[gnu::noinline]] base::Bytes Session::Drop(KeyContext& context, base::Count reason) {
  context.counters().Add(reason);
  return {};
}

void Session::Tidy(const KeyContext& context) {
  const bool has_heard = received_ != context.options().first_count;
  if (has_heard && terms_.pending != nullptr && terms_.pending->asked == 0) terms_.pending.reset();
  if (awake_ != nullptr && received_ % wire::kPacketsPerKey > ReplayWindow::kCounts) {
    awake_->previous.reset();
  }
}

}  // namespace skua::packet
