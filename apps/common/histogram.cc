#include "common/histogram.h"

#include "common/units.h"

namespace skua::apps {

void Histogram::Merge(const Histogram& other) {
  if (other.count_ == 0) return;
  for (size_t bucket = BucketOf(other.min_); bucket <= BucketOf(other.max_); ++bucket) {
    buckets_[bucket] += other.buckets_[bucket];
  }
  count_ += other.count_;
  sum_ += other.sum_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

void Histogram::Clear() {
  std::fill_n(buckets_.begin(), BucketOf(max_) + 1, 0);
  count_ = sum_ = max_ = 0;
  min_ = UINT64_MAX;
}

uint64_t Histogram::Percentile(double percent) const {
  // The allowance keeps a product such as 99.9% of 1000 from rounding up past its rank.
  const double rank = std::max(1.0, static_cast<double>(count_) * percent / 100 - 1e-6);
  uint64_t seen = 0;
  for (size_t bucket = 0; bucket < BucketOf(max_); ++bucket) {
    seen += buckets_[bucket];
    if (static_cast<double>(seen) >= rank) return HighestIn(bucket);
  }
  return max_;
}

double Histogram::mean() const {
  return count_ == 0 ? 0 : static_cast<double>(sum_) / static_cast<double>(count_);
}

// The sum, the least and the greatest value; then each bucket in use, and its count.
std::vector<uint64_t> Histogram::ToWords() const {
  std::vector<uint64_t> words = {sum_, min_, max_};
  for (size_t bucket = 0; bucket <= BucketOf(max_); ++bucket) {
    if (buckets_[bucket] == 0) continue;
    words.push_back(bucket);
    words.push_back(buckets_[bucket]);
  }
  return words;
}

bool Histogram::MergeWords(std::span<const uint64_t> words) {
  if (words.size() < 3 || words.size() % 2 == 0) return false;
  Histogram other;
  other.sum_ = words[0];
  other.min_ = words[1];
  other.max_ = words[2];
  for (size_t at = 3; at < words.size(); at += 2) {
    if (words[at] >= kBuckets) return false;
    other.buckets_[words[at]] += words[at + 1];
    other.count_ += words[at + 1];
  }
  Merge(other);
  return true;
}

uint64_t Histogram::HighestIn(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket >> kPrecisionBits, 1) - 1;
  return ((bucket - (shift << kPrecisionBits) + 1) << shift) - 1;
}

std::string FormatPercentiles(const Histogram& histogram, double share) {
  std::string text;
  for (const auto& [name, percent] : kPercentiles) {
    text.append(text.empty() ? "" : "  ").append(name).append(" ");
    text += FormatDuration(static_cast<double>(histogram.Percentile(percent)) * share);
  }
  return text;
}

}  // namespace skua::apps
