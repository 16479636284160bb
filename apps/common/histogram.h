// A high-dynamic-range histogram of nanoseconds: any value, to within 0.8%, in constant time.
//
// Each power of two is cut into 128 equal buckets. One thread at a time uses it.

#ifndef SKUA_APPS_COMMON_HISTOGRAM_H_
#define SKUA_APPS_COMMON_HISTOGRAM_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace skua::apps {

struct NamedPercentile {
  const char* name;
  double percent;
};

inline constexpr std::array<NamedPercentile, 7> kPercentiles = {{{"p50", 50},
                                                                 {"p90", 90},
                                                                 {"p99", 99},
                                                                 {"p99.9", 99.9},
                                                                 {"p99.99", 99.99},
                                                                 {"p99.999", 99.999},
                                                                 {"max", 100}}};

class Histogram {
 public:
  void Record(uint64_t value) {
    ++buckets_[BucketOf(value)];
    ++count_;
    sum_ += value;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  void Merge(const Histogram& other);
  void Clear();

  // A value that `percent` of those recorded do not exceed. It errs upwards. Zero if empty.
  uint64_t Percentile(double percent) const;

  uint64_t count() const { return count_; }
  uint64_t min() const { return std::min(min_, max_); }
  uint64_t max() const { return max_; }
  double mean() const;

  // A compact form, to merge in another process. MergeWords is false if the words are not that.
  std::vector<uint64_t> ToWords() const;
  [[nodiscard]] bool MergeWords(std::span<const uint64_t> words);

 private:
  static constexpr unsigned kPrecisionBits = 7;
  static constexpr size_t kBuckets = size_t{65 - kPrecisionBits} << kPrecisionBits;

  static size_t BucketOf(uint64_t value) {
    const unsigned shift = std::bit_width(value >> (kPrecisionBits + 1));
    return (size_t{shift} << kPrecisionBits) + (value >> shift);
  }
  static uint64_t HighestIn(size_t bucket);

  std::vector<uint64_t> buckets_ = std::vector<uint64_t>(kBuckets);
  uint64_t count_ = 0;
  uint64_t sum_ = 0;
  uint64_t min_ = UINT64_MAX;
  uint64_t max_ = 0;
};

// "p50 1.2 us  p90 ...", of each value times `share`.
std::string FormatPercentiles(const Histogram& histogram, double share = 1);

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_HISTOGRAM_H_
