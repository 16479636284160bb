// Which of a peer's latest counts have been seen, as a ring of bits after RFC 6479.
//
// `end` is always one more than the highest count that has been added. Its owner keeps that.

#ifndef SKUA_PACKET_PROTECTION_REPLAY_WINDOW_H_
#define SKUA_PACKET_PROTECTION_REPLAY_WINDOW_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace skua::packet {

class ReplayWindow {
 public:
  // An urgent packet can pass a whole window of others.
  static constexpr uint64_t kCounts = 8192;

  // All before `end` counts as seen.
  explicit ReplayWindow(uint64_t end) {
    words_.fill(UINT64_MAX);
    if (end % 64 != 0) words_[WordOf(end)] = BitOf(end) - 1;
  }

  bool IsFresh(uint64_t count, uint64_t end) const {
    return count >= end || (end - count <= kCounts - 64 && !Has(count));
  }

  void AddNext(uint64_t end) {
    uint64_t& word = words_[WordOf(end)];
    word = end % 64 == 0 ? 1 : word | BitOf(end);
  }

  void Add(uint64_t count, uint64_t end) {
    const uint64_t first_new = (end + 63) / 64;
    for (uint64_t word = first_new; word <= std::min(count / 64, first_new + kWords); ++word) {
      words_[word % kWords] = 0;
    }
    words_[WordOf(count)] |= BitOf(count);
  }

 private:
  static constexpr size_t kWords = kCounts / 64;

  static size_t WordOf(uint64_t count) { return count / 64 % kWords; }
  static uint64_t BitOf(uint64_t count) { return uint64_t{1} << count % 64; }
  bool Has(uint64_t count) const { return (words_[WordOf(count)] & BitOf(count)) != 0; }

  std::array<uint64_t, kWords> words_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_REPLAY_WINDOW_H_
