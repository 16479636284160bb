// Seals and opens the packets of a connection that has a key. One without has only the checksum.
//
// The nonce is the count of transmissions, and never the packet number: a resend keeps its number
// and changes its bytes. Only the connection id and the type may be read before a packet is opened,
// and nothing here changes until its tag has held.
//
// Data wakes a session. At rest it keeps its two keys, expands one for each packet that needs it,
// and takes no count that is behind the highest.

#ifndef SKUA_PACKET_PROTECTION_SESSION_H_
#define SKUA_PACKET_PROTECTION_SESSION_H_

#include <skua/keys.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/likely.h"
#include "crypto/noise.h"
#include "packet/protection/key_context.h"
#include "packet/protection/replay_window.h"
#include "wire/keyed.h"

namespace skua::packet {

static_assert(wire::kTagBytes == crypto::kTagBytes);

class Session {
 public:
  // What waits for a word from the peer.
  struct Pending {
    crypto::NoiseMessage answer{};  // The acceptor's, until the peer is known to have it.

    // The initiator's request for a change of key.
    KeyId asked = 0;
    base::Time ask_again;
  };

  // What the handshake leaves for those who end the connection or change its key.
  struct Terms {
    wire::Binding binding{};
    uint64_t peers_place = 0;
    std::unique_ptr<Pending> pending;
    base::Time last_inquiry = base::Time::min();
    uint32_t changes = 0;  // The serial of the latest.
    bool is_with_self = false;
  };

  // Every call takes the same context.
  Session(const KeyContext& context, const crypto::Agreement& agreement);

  Terms& terms() { return terms_; }
  const Terms& terms() const { return terms_; }

  // `frame` has room for the header and then the body, which `tail` continues. That and the tag are
  // written behind it.
  void Seal(KeyContext& context, wire::HeaderWords header, base::MutableBytes frame,
            base::Bytes tail) {
    base::Store(frame.data(), static_cast<uint32_t>(sent_));
    base::Store(&frame[kAssociatedAt], crypto::Block{header.first, header.second});
    if (SKUA_UNLIKELY(awake_ == nullptr || sent_ >= awake_->unusual_seal)) {
      return SealUnusual(context, frame, tail);
    }
    SealWith(*awake_->send, frame, tail);
  }

  // Returns the packet as it would be with no key, but for the checksum, until the worker's next
  // Open. Empty, and counted, if it is not the peer's or not new.
  base::Bytes Open(KeyContext& context, base::Bytes datagram) {
    if (SKUA_UNLIKELY(datagram.size() - kLeastBytes > UINT16_MAX - kLeastBytes)) {
      return Drop(context, base::Count::kDropMalformed);
    }
    std::byte* const clear = context.clear_packet();
    std::memcpy(clear + kAssociatedAt, &datagram[kAssociatedAt], kAssociatedBytes);
    const auto low = base::Load<uint32_t>(datagram.data());
    if (SKUA_UNLIKELY(awake_ == nullptr || low != static_cast<uint32_t>(received_) ||
                      low % wire::kPacketsPerKey == 0)) {
      return OpenUnusual(context, low, datagram);
    }
    if (SKUA_UNLIKELY(!OpenWith(context, *awake_->receive, received_, datagram))) {
      return Drop(context, base::Count::kDropAuthentication);
    }
    awake_->seen.AddNext(received_++);
    return {clear, datagram.size() - wire::kTagBytes};
  }

  // Now and then: lets go of what can no longer be needed.
  void Tidy(const KeyContext& context);
  void Rest() { awake_.reset(); }

  // For a test that cannot wait: as if this many packets, which end no key's turn, had been lost.
  void SkipForTest(uint64_t packets) { sent_ += packets; }

 private:
  static constexpr size_t kAssociatedAt = sizeof(uint32_t);
  static constexpr size_t kAssociatedBytes = wire::kHeaderBytes - kAssociatedAt;
  static constexpr size_t kLeastBytes = wire::kHeaderBytes + wire::kTagBytes;

  struct Awake {
    explicit Awake(uint64_t received) : seen(received) {}

    std::optional<crypto::PacketGcm> send;  // Both are always there.
    std::optional<crypto::PacketGcm> receive;
    uint64_t unusual_seal = 0;  // The count of the next.
    ReplayWindow seen;
    std::optional<SecretKey> previous;  // For packets that the change of key has overtaken.
  };

  void SealWith(crypto::PacketGcm& cipher, base::MutableBytes frame, base::Bytes tail) {
    cipher.Seal(sent_++, frame.subspan(kAssociatedAt, kAssociatedBytes),
                {frame.subspan(wire::kHeaderBytes), tail}, frame.data() + wire::kHeaderBytes);
  }
  static bool OpenWith(KeyContext& context, crypto::PacketGcm& cipher, uint64_t count,
                       base::Bytes datagram) {
    std::byte* const clear = context.clear_packet();
    return cipher.Open(count, {clear + kAssociatedAt, kAssociatedBytes},
                       datagram.subspan(wire::kHeaderBytes), clear + wire::kHeaderBytes);
  }

  uint64_t ReceivingTurn() const {
    return received_ == 0 ? 0 : (received_ - 1) / wire::kPacketsPerKey;
  }

  void WakeFor(KeyContext& context, const std::byte* header);
  void SealUnusual(KeyContext& context, base::MutableBytes frame, base::Bytes tail);
  base::Bytes OpenUnusual(KeyContext& context, uint32_t low, base::Bytes datagram);
  bool OpenInTurn(KeyContext& context, uint64_t count, base::Bytes datagram);
  static base::Bytes Drop(KeyContext& context, base::Count reason);

  std::unique_ptr<Awake> awake_;
  uint64_t sent_;
  uint64_t received_;  // One more than the highest.
  SecretKey send_key_;
  SecretKey receive_key_;
  Terms terms_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_SESSION_H_
