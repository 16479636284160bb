#include "perf/packets/checker.h"

#include <cstdlib>
#include <utility>

namespace skua::perf {
namespace {

constexpr uint64_t Reception::*kReceptionSums[] = {
    &Reception::received, &Reception::duplicated,    &Reception::reordered,   &Reception::corrupt,
    &Reception::foreign,  &Reception::jitter_sum_ns, &Reception::jitter_count};

}  // namespace

void Reception::Merge(const Reception& other) {
  for (const auto sum : kReceptionSums) this->*sum += other.*sum;
  last_arrival_ns = std::max(last_arrival_ns, other.last_arrival_ns);
  longest_gap_ns = std::max(longest_gap_ns, other.longest_gap_ns);
  timeline.Merge(other.timeline);
}

void Reception::Encode(Writer& writer) const {
  for (const auto sum : kReceptionSums) writer.Number(this->*sum);
  timeline.Encode(writer.Number(last_arrival_ns).Number(longest_gap_ns));
}

bool Reception::Decode(Reader& reader) {
  for (const auto sum : kReceptionSums) this->*sum = reader.Number();
  last_arrival_ns = reader.Number();
  longest_gap_ns = reader.Number();
  return timeline.Decode(reader);
}

void Checker::StartRun(int64_t sent_ns, int64_t now_ns) {
  EndRun();
  if (run_sent_ns_ < 0) first_transit_ns_ = now_ns - sent_ns;
  latest_sent_ns_ = std::max(latest_sent_ns_, run_sent_ns_);
  run_sent_ns_ = sent_ns;
  run_now_ns_ = now_ns;
  arrival_ns_ = now_ns - first_transit_ns_;
}

void Checker::EndRun() {
  const auto count = static_cast<int64_t>(counts_.received -
                                          std::exchange(received_before_run_, counts_.received));
  if (count == 0) return;
  counts_.timeline.At(run_sent_ns_).lost -= count;
  counts_.timeline.At(arrival_ns_).arrived += count;
  counts_.last_arrival_ns = arrival_ns_;
}

bool Checker::TakeOutOfTurn(const FrameHeader& header, uint64_t& sequence) {
  // After a long outage the number alone would not tell whether it is ahead or behind.
  const uint32_t ahead = header.sequence - static_cast<uint32_t>(next_);
  const uint32_t behind = -ahead;
  if (ahead < behind || (header.sent_ns > latest_sent_ns_ && behind > kWindowFrames)) {
    sequence = next_ + ahead;
    const uint64_t first_word = (next_ + 63) / 64;
    const uint64_t words = std::min<uint64_t>(sequence / 64 + 1 - first_word, seen_.size());
    for (uint64_t word = 0; word < words; ++word) WordOf((first_word + word) * 64) = 0;
    next_ = sequence + 1;
  } else if (behind > std::min(next_, kWindowFrames - 64)) {
    return false;
  } else if (sequence = next_ - behind; (WordOf(sequence) & BitOf(sequence)) != 0) {
    ++counts_.duplicated;
    return false;
  }
  WordOf(sequence) |= BitOf(sequence);
  return true;
}

void Checker::Sample(int64_t transit_ns) {
  if (const std::optional<int64_t> before = std::exchange(last_transit_ns_, transit_ns)) {
    counts_.jitter_sum_ns += std::abs(transit_ns - *before);
    ++counts_.jitter_count;
  }
}

bool Checker::HasSettled(uint64_t expected, int64_t since_ns, int64_t wait_ns, int64_t now_ns) {
  // If we were not running, time has passed while frames wait in our own queue. So only the polls
  // after the wait count.
  constexpr unsigned kLeastQuietPolls = 256;
  constexpr int64_t kWaitForDuplicatesNs = 10'000'000;
  since_ns = std::max(since_ns, run_now_ns_);
  if (std::exchange(settling_since_ns_, since_ns) != since_ns) quiet_polls_ = 0;
  if (counts_.received >= expected) wait_ns = std::min(wait_ns, kWaitForDuplicatesNs);
  if (now_ns - since_ns < wait_ns || ++quiet_polls_ < kLeastQuietPolls) return false;
  quiet_polls_ = 0;
  return true;
}

Reception Checker::Finish(uint64_t sent, int64_t last_sent_ns) {
  EndRun();
  // A path that died and never came back has a gap too.
  for (size_t flow = 0; flow < std::min<uint64_t>(flows_.size(), sent); ++flow) {
    longest_gap_ns_ = std::max(longest_gap_ns_, last_sent_ns - flows_[flow].last_arrival_ns);
  }
  counts_.longest_gap_ns = longest_gap_ns_;
  return counts_;
}

}  // namespace skua::perf
