// Counts the frames of one trial as they arrive at one end.
//
// Order and gaps are judged within each flow, since RSS and ECMP keep no order between flows, and
// one dead path of many stops only some of them. The two ends' clocks need not agree.

#ifndef SKUA_APPS_PERF_PACKETS_CHECKER_H_
#define SKUA_APPS_PERF_PACKETS_CHECKER_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "perf/packets/frame.h"
#include "perf/timeline.h"

namespace skua::perf {

struct Reception {
  void Merge(const Reception& other);
  void Encode(Writer& writer) const;
  [[nodiscard]] bool Decode(Reader& reader);

  uint64_t received = 0;  // Intact, and for the first time.
  uint64_t duplicated = 0;
  uint64_t reordered = 0;  // Of those received: after a later one of their flow.
  uint64_t corrupt = 0;
  uint64_t foreign = 0;
  uint64_t jitter_sum_ns = 0;  // Of the changes in transit time from one sample to the next.
  uint64_t jitter_count = 0;
  uint64_t last_arrival_ns = 0;  // Less the first frame's transit time.
  uint64_t longest_gap_ns = 0;
  Timeline timeline;
};

class Checker {
 public:
  // A frame that is overtaken by more than this many cannot be told from a duplicate, and is lost.
  static constexpr uint64_t kWindowFrames = uint64_t{1} << 22U;

  enum class Verdict : uint8_t { kRejected, kInOrder, kLate };

  Checker(const FrameFormat& format, size_t flows) : format_(format), flows_(flows) {}

  const FrameFormat& format() const { return format_; }
  uint64_t received() const { return counts_.received; }

  // `header` means something unless the frame is rejected.
  Verdict Take(Bytes payload, int64_t now_ns, FrameHeader& header) {
    const FrameFormat::Reading reading = format_.Read(payload, header);
    if (reading > FrameFormat::Reading::kMarkedLate || header.flow >= flows_.size()) [[unlikely]] {
      ++(reading == FrameFormat::Reading::kForeign ? counts_.foreign : counts_.corrupt);
      return Verdict::kRejected;
    }
    if (header.sent_ns != run_sent_ns_ || now_ns != run_now_ns_) [[unlikely]] {
      StartRun(header.sent_ns, now_ns);
    }
    uint64_t sequence = next_;
    if (header.sequence == static_cast<uint32_t>(next_)) [[likely]] {
      uint64_t& word = WordOf(next_);
      word = (next_ % 64 == 0 ? 0 : word) | BitOf(next_);
      ++next_;
    } else if (!TakeOutOfTurn(header, sequence)) {
      return Verdict::kRejected;
    }
    ++counts_.received;
    if (header.sampled) Sample(now_ns - header.sent_ns);

    FlowState& flow = flows_[header.flow];
    longest_gap_ns_ = std::max(longest_gap_ns_, arrival_ns_ - flow.last_arrival_ns);
    flow.last_arrival_ns = arrival_ns_;
    if (sequence >= flow.next) [[likely]] {
      flow.next = sequence + 1;
      return Verdict::kInOrder;
    }
    counts_.reordered += reading == FrameFormat::Reading::kIntact ? 1 : 0;
    return Verdict::kLate;
  }

  void CountForeign() { ++counts_.foreign; }

  // Call it after each poll once all has been sent. True when all `expected` frames are here, or
  // nothing has come for `wait_ns`, counted from `since_ns` at the earliest. To be true again
  // it needs further polls, but no further wait.
  bool HasSettled(uint64_t expected, int64_t since_ns, int64_t wait_ns, int64_t now_ns);

  // The sender sent that many, and the last at that time by its own clock.
  Reception Finish(uint64_t sent, int64_t last_sent_ns);

 private:
  struct FlowState {
    uint64_t next = 0;
    int64_t last_arrival_ns = 0;
  };

  uint64_t& WordOf(uint64_t sequence) { return seen_[sequence % kWindowFrames / 64]; }
  static uint64_t BitOf(uint64_t sequence) { return uint64_t{1} << (sequence % 64); }

  // A run is of frames that were sent at one time and arrived at one time.
  void StartRun(int64_t sent_ns, int64_t now_ns);
  void EndRun();
  bool TakeOutOfTurn(const FrameHeader& header, uint64_t& sequence);
  void Sample(int64_t transit_ns);

  const FrameFormat format_;
  std::vector<FlowState> flows_;
  std::vector<uint64_t> seen_ = std::vector<uint64_t>(kWindowFrames / 64);
  uint64_t next_ = 0;  // One past the highest sequence number.
  Reception counts_;
  int64_t longest_gap_ns_ = 0;

  int64_t run_sent_ns_ = -1;
  int64_t run_now_ns_ = 0;
  uint64_t received_before_run_ = 0;
  int64_t latest_sent_ns_ = -1;  // Of the runs before this one.
  int64_t first_transit_ns_ = 0;
  int64_t arrival_ns_ = 0;  // Of this run, less the first frame's transit time.
  std::optional<int64_t> last_transit_ns_;

  int64_t settling_since_ns_ = 0;
  unsigned quiet_polls_ = 0;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_CHECKER_H_
