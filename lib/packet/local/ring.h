// The two ends of one ring in shared memory. Each keeps its own place, and trusts nothing that the
// memory holds: a frame is copied out, and its checksum is that of the copy.
//
// Nothing in a ring is ever cleared. A frame is there when its stamp is the next, and the first
// stamp is a random number of 64 bits, so what an earlier lap has left is never taken for one.

#ifndef SKUA_PACKET_LOCAL_RING_H_
#define SKUA_PACKET_LOCAL_RING_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/bytes.h"
#include "base/likely.h"
#include "wire/crc32c.h"
#include "wire/packet.h"
#include "wire/ring.h"

namespace skua::packet {

// Where the next frame goes, or comes.
class RingPlace {
 public:
  RingPlace(std::byte* memory, size_t side, uint64_t first_stamp)
      : stamp_(first_stamp), memory_(memory), side_(static_cast<uint8_t>(side)) {
    Enter(/*wide=*/false);
  }

  uint64_t stamp() const { return stamp_; }
  size_t max_body_bytes() const { return max_body_bytes_; }
  base::MutableBytes wide_area() const {
    return {memory_ + wire::kWideArea.Start(side_), wire::kWideArea.bytes};
  }

  // Moves past a frame.
  void Pass(size_t body_bytes, uint8_t flags) {
    stamp_ += wire::kStampStep;
    at_ += wire::RingFrameBytes(body_bytes);
    if (SKUA_UNLIKELY(at_ >= lap_end_ || (flags & wire::kLeavesArea) != 0)) {
      Enter(is_wide_ != ((flags & wire::kLeavesArea) != 0));
    }
  }

 protected:
  std::byte* at() const { return at_; }
  template <typename Word>
  std::atomic_ref<Word> WordAt(size_t offset) const {
    return std::atomic_ref<Word>(*reinterpret_cast<Word*>(at_ + offset));
  }

 private:
  void Enter(bool wide) {
    const wire::RingArea area = wide ? wire::kWideArea : wire::kNarrowArea;
    is_wide_ = wide;
    at_ = memory_ + area.Start(side_);
    lap_end_ = at_ + area.span();
    max_body_bytes_ = static_cast<uint32_t>(area.max_body_bytes());
  }

  std::byte* at_ = nullptr;
  uint64_t stamp_;
  const std::byte* lap_end_ = nullptr;
  std::byte* const memory_;
  uint32_t max_body_bytes_ = 0;
  const uint8_t side_;
  bool is_wide_ = false;
};

struct RingFrame {
  // The checksum of all that comes before the body.
  wire::Crc32c StartChecksum(size_t body_bytes, uint64_t stamp) const {
    return wire::Crc32c()
        .Add(Form(body_bytes) | stamp << 32U)
        .Add(stamp >> 32U | uint64_t{ack.value()} << 32U);
  }
  // The four bytes after the checksum.
  uint64_t Form(size_t body_bytes) const {
    return wire::VersionAndType(wire::PacketType::kData) | uint64_t{flags} << 8U |
           body_bytes << 16U;
  }

  base::Bytes body;
  wire::PacketNumber ack;
  uint8_t flags = 0;
};

class RingWriter : public RingPlace {
 public:
  using RingPlace::RingPlace;

  // The caller knows that there is room. `tail` continues the body.
  void Write(const RingFrame& frame, base::Bytes tail) {
    constexpr size_t kInFirstLine = wire::kRingLineBytes - wire::kHeaderBytes;
    const base::Bytes body = frame.body;
    const size_t bytes = body.size() + tail.size();
    std::byte* const to = at() + wire::kHeaderBytes;
    wire::Crc32c crc = frame.StartChecksum(bytes, stamp());
    crc.Add(body);
    if (SKUA_UNLIKELY(!tail.empty())) crc = wire::Crc32c(crc).AddCopy(to + body.size(), tail);
    // The reader keeps taking the first line away, so that is written last, and all at once.
    if (body.size() > kInFirstLine) {
      base::Copy(to + kInFirstLine, body.data() + kInFirstLine, body.size() - kInFirstLine);
      std::memcpy(to, body.data(), kInFirstLine);
    } else {
      base::Copy(to, body.data(), body.size());
    }
    base::Store(at(), crc.value() | frame.Form(bytes) << 32U);
    base::Store(at() + offsetof(wire::Header, ack), frame.ack);
    WordAt<uint64_t>(wire::kStampOffset).store(stamp(), std::memory_order_release);
    Pass(bytes, frame.flags);
  }
};

class RingReader : public RingPlace {
 public:
  using RingPlace::RingPlace;

  bool HasFrame() const {
    // Most frames have a second line. It then comes with the first, and not after it.
    __builtin_prefetch(at() + wire::kRingLineBytes);
    return WordAt<uint64_t>(wire::kStampOffset).load(std::memory_order_acquire) == stamp();
  }

  // Copies the frame's body to `to`, which has room for the longest. False if it is junk.
  [[nodiscard]] bool Read(std::byte* to, RingFrame& frame) const {
    const uint64_t first = WordAt<uint64_t>(0).load(std::memory_order_relaxed);
    const size_t bytes = first >> 48U;
    if (SKUA_UNLIKELY(bytes > max_body_bytes())) return false;
    frame = {{to, bytes},
             wire::PacketNumber(
                 WordAt<uint32_t>(offsetof(wire::Header, ack)).load(std::memory_order_relaxed)),
             static_cast<uint8_t>(first >> 40U)};
    wire::Crc32c crc = frame.StartChecksum(bytes, stamp());
    const std::byte* const from = at() + wire::kHeaderBytes;
    if (SKUA_LIKELY(bytes <= wire::Crc32c::kInlineBytes)) {
      base::Copy(to, from, bytes);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // Nothing may read `from` again.
      crc.Add(frame.body);
    } else {
      crc = wire::Crc32c(crc).AddCopy(to, {from, bytes});
    }
    return first == (crc.value() | frame.Form(bytes) << 32U);
  }
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_LOCAL_RING_H_
