// The frames of one stream that have come before their turn, in the order of their positions.
//
// Most arrive behind the others and all leave from the front, so it is a queue in one array.

#ifndef SKUA_MESSAGE_RECEIVE_EARLY_FRAMES_H_
#define SKUA_MESSAGE_RECEIVE_EARLY_FRAMES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/size_class_pool.h"
#include "wire/stream.h"

namespace skua::message {

class EarlyFrames {
 public:
  using Frame = base::SizeClassPool::Block;

  bool empty() const { return first_ == frames_.size(); }
  size_t bytes() const { return bytes_; }
  wire::Position first_position() const { return frames_[first_].position; }

  bool Has(wire::Position position) const {
    const auto place = PlaceOf(position);
    return place != frames_.end() && place->position == position;
  }

  void Add(wire::Position position, Frame records) {
    bytes_ += static_cast<uint32_t>(
        frames_.insert(PlaceOf(position), {position, std::move(records)})->records.size());
  }

  Frame TakeFirst() {
    Frame records = std::move(frames_[first_++].records);
    bytes_ -= static_cast<uint32_t>(records.size());
    if (size_t{2} * first_ >= frames_.size()) {
      frames_.erase(frames_.begin(), frames_.begin() + std::exchange(first_, 0));
    }
    return records;
  }

 private:
  struct Kept {
    wire::Position position;
    Frame records;
  };

  std::vector<Kept>::const_iterator PlaceOf(wire::Position position) const {
    return std::partition_point(frames_.begin() + first_, frames_.end(),
                                [&](const Kept& kept) { return kept.position < position; });
  }

  std::vector<Kept> frames_;
  uint32_t first_ = 0;  // Those before it have been taken.
  uint32_t bytes_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_EARLY_FRAMES_H_
