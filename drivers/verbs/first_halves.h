// The first halves of split datagrams, while their second halves are on the way.
//
// A sender's halves follow each other, so about one waits for each sender that is busy, and the
// newest is the likeliest to be wanted. One whose second half was lost stays until it is the oldest
// of a full table.

#ifndef SKUA_DRIVERS_VERBS_FIRST_HALVES_H_
#define SKUA_DRIVERS_VERBS_FIRST_HALVES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <vector>

namespace skua::verbs {

class FirstHalves {
 public:
  static constexpr size_t kCapacity = 256;

  // `capacity` is how many receive buffers may be tied up here.
  explicit FirstHalves(size_t capacity) : capacity_(std::clamp<size_t>(capacity, 1, kCapacity)) {
    waiting_.reserve(capacity_);
  }

  // Returns the buffer that had to make room, if any.
  std::optional<uint32_t> Put(uint64_t key, uint32_t buffer) {
    std::optional<uint32_t> oldest;
    if (waiting_.size() == capacity_) {
      oldest = waiting_.front().buffer;
      waiting_.erase(waiting_.begin());
    }
    waiting_.push_back({key, buffer});
    return oldest;
  }

  std::optional<uint32_t> Take(uint64_t key) {
    const auto found = std::ranges::find(waiting_.rbegin(), waiting_.rend(), key, &Half::key);
    if (found == waiting_.rend()) return std::nullopt;
    const uint32_t buffer = found->buffer;
    waiting_.erase(std::next(found).base());
    return buffer;
  }

  void Clear() { waiting_.clear(); }

 private:
  struct Half {
    uint64_t key;
    uint32_t buffer;
  };

  size_t capacity_;
  std::vector<Half> waiting_;  // Oldest first.
};

}  // namespace skua::verbs

#endif  // SKUA_DRIVERS_VERBS_FIRST_HALVES_H_
