// The payload of a test frame. Its header just fills a frame of 64 bytes, or of 84 over IPv6,
// and the rest is Pattern.
//
//   0  sequence, 32 bits      4  check, 32 bits
//   8  sampled, 1 bit; time of sending in ns, 47 bits; flow, 16 bits      16  token, 16 bits
//
// All is little-endian. The check covers the length and all fields but the token, under a key that
// is new for each trial. So a damaged frame of the trial still has its token or its check right,
// and a stranger's has neither. A reflector inverts the token of a frame that reached it out of
// order, so that the way back is not blamed for that too.

#ifndef SKUA_APPS_PERF_PACKETS_FRAME_H_
#define SKUA_APPS_PERF_PACKETS_FRAME_H_

#include <cstring>

#include "perf/frame_sizes.h"
#include "perf/memory.h"

namespace skua::perf {

struct FrameHeader {
  uint32_t sequence = 0;
  int64_t sent_ns = 0;
  uint16_t flow = 0;
  bool sampled = false;
};

class FrameFormat {
 public:
  static constexpr size_t kHeaderBytes = kShortestFrameBytes - FrameOverheadBytes(false);
  static constexpr size_t kMostFlows = size_t{1} << 16U;

  enum class Reading : uint8_t { kIntact, kMarkedLate, kCorrupt, kForeign };

  // The token is the key's low bits.
  explicit FrameFormat(uint64_t key) : key_(key), pattern_(kLongestFrameBytes) {}

  uint16_t token() const { return static_cast<uint16_t>(key_); }
  static uint16_t TokenOf(Bytes payload) {
    return payload.size() < kHeaderBytes ? 0 : Load<uint16_t>(&payload[kTokenAt]);
  }

  void Write(const FrameHeader& header, std::byte* payload, size_t length) const {
    const uint64_t second = uint64_t{header.flow} << 48U |
                            static_cast<uint64_t>(header.sent_ns) << 1U | uint64_t{header.sampled};
    Store(payload, uint64_t{Check(header.sequence, second, length)} << 32U | header.sequence);
    Store(payload + 8, second);
    Store(payload + kTokenAt, token());
    if (const size_t rest = length - kHeaderBytes; rest > 0) {
      std::memcpy(payload + kHeaderBytes, pattern_.Payload(header.sequence, rest).data(), rest);
    }
  }

  Reading Read(Bytes payload, FrameHeader& header) const {
    if (payload.size() < kHeaderBytes || payload.size() > kLongestFrameBytes) {
      return Reading::kForeign;
    }
    const auto first = Load<uint64_t>(payload.data());
    const auto second = Load<uint64_t>(&payload[8]);
    header = {static_cast<uint32_t>(first), static_cast<int64_t>(second << 16U >> 17U),
              static_cast<uint16_t>(second >> 48U), (second & 1U) != 0};
    const bool checks = first >> 32U == Check(header.sequence, second, payload.size());
    const uint16_t flipped = Load<uint16_t>(&payload[kTokenAt]) ^ token();
    const bool ours = flipped == 0 || flipped == UINT16_MAX;
    if (checks && ours && pattern_.Matches(header.sequence, payload.subspan(kHeaderBytes)))
        [[likely]] {
      return flipped == 0 ? Reading::kIntact : Reading::kMarkedLate;
    }
    return checks || ours ? Reading::kCorrupt : Reading::kForeign;
  }

  void MarkLate(std::byte* payload) const {
    Store(payload + kTokenAt, static_cast<uint16_t>(~token()));
  }

 private:
  static constexpr size_t kTokenAt = 16;

  template <typename Word>
  static Word Load(const std::byte* from) {
    Word word;
    std::memcpy(&word, from, sizeof word);
    return word;
  }

  template <typename Word>
  static void Store(std::byte* to, Word word) {
    std::memcpy(to, &word, sizeof word);
  }

  // Against accidents, not attackers.
  uint32_t Check(uint32_t sequence, uint64_t second, size_t length) const {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    const uint64_t mixed = (second ^ key_) * kOdd;
    return ((mixed ^ mixed >> 32U) + (uint64_t{length} << 32U | sequence)) * kOdd >> 32U;
  }

  uint64_t key_;
  Pattern pattern_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_FRAME_H_
