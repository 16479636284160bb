// What the keyed ports of one worker have in common. A worker with none has none.

#ifndef SKUA_PACKET_PROTECTION_KEY_CONTEXT_H_
#define SKUA_PACKET_PROTECTION_KEY_CONTEXT_H_

#include <skua/keys.h>
#include <skua/types.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "base/counters.h"
#include "base/hash_table.h"
#include "crypto/keyring.h"
#include "crypto/suite.h"
#include "packet/protection/rate_limit.h"
#include "wire/keyed.h"

namespace skua::packet {

struct KeyOptions {
  // Fills its argument. Nothing that stays in memory may tell what it gave, or forward secrecy is
  // lost, so the engine's own secret cannot serve.
  std::function<void(base::MutableBytes)> draw_random;

  // Asked to time a key agreement, in the middle of a poll. It may be empty.
  std::function<base::Time()> clock;

  // For tests: where both sides' counts start, which is no multiple of wire::kPacketsPerKey unless
  // it is zero; and a witness of every key and nonce that seals a packet.
  uint64_t first_count = 0;
  std::function<void(const SecretKey& key, uint64_t count)> on_seal;
};

// What stands for a KeyId within one worker, where there is no room for that. Zero is no key.
using KeyNumber = uint16_t;

// A flood of each kind gets a share of the worker's time, and takes none from the other kinds.
struct HandshakeLimits {
  // For about 2 µs of work each.
  static constexpr RateLimit kCheap{std::chrono::microseconds(40), 4096};

  RateLimit hellos = kCheap;
  RateLimit confirmations = kCheap;
  RateLimit inquiries = kCheap;
  RateLimit own_inquiries = kCheap;
  RateLimit unsigned_answers = kCheap;

  // One counts for five times as long as it took, so they get a fifth of any processor.
  RateLimit agreements{std::chrono::microseconds(400), 16};
};

class KeyContext {
 public:
  KeyContext(const KeyOptions& options, base::Counters& counters);

  const KeyOptions& options() const { return options_; }
  base::Counters& counters() const { return counters_; }
  crypto::Suite& suite() { return suite_; }
  HandshakeLimits& limits() { return limits_; }

  // Holds the packet that was opened last.
  std::byte* clear_packet() const { return clear_packet_.get(); }

  SecretKey DrawSecret() const;

  // Runs `agree`, for which limits().agreements has been taken, and charges its time.
  template <typename Agree>
  void TimeAgreement(Agree agree) {
    if (!options_.clock) return agree();
    const base::Time start = options_.clock();
    agree();
    // Any longer, and the thread has lost its core meanwhile.
    constexpr base::Duration kLongest = std::chrono::milliseconds(2);
    limits_.agreements.Charge(5 * std::min(options_.clock() - start, kLongest));
  }

  // Numbers the keys. A number lasts as long as the worker, since a completion may carry it.
  absl::Status Enrol(const crypto::Keyring& keys);
  KeyNumber NumberOf(KeyId enrolled) const { return numbers_.find(enrolled)->second; }
  KeyId IdOf(KeyNumber number) const { return number < ids_.size() ? ids_[number] : 0; }

  // Of a packet's header and the rest of its body.
  wire::Signature Sign(const crypto::Key& key, const wire::Header& header, base::Bytes body);

  // Counts a failure.
  bool Verify(const crypto::Key& key, const wire::Header& header, base::Bytes body,
              const wire::Signature& signature);

  // Leaves nothing of a key that has been removed.
  void Forget() { suite_.hash.Forget(); }

 private:
  const KeyOptions options_;
  base::Counters& counters_;
  crypto::Suite suite_;
  HandshakeLimits limits_;
  const std::unique_ptr<std::byte[]> clear_packet_;
  std::vector<KeyId> ids_ = {0};
  base::HashMap<KeyId, KeyNumber> numbers_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_KEY_CONTEXT_H_
