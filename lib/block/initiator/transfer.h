// A host's request to a volume, cut into calls that the protocol allows, which run side by side.

#ifndef SKUA_BLOCK_INITIATOR_TRANSFER_H_
#define SKUA_BLOCK_INITIATOR_TRANSFER_H_

#include <memory>
#include <optional>
#include <vector>

#include "block/initiator/task.h"

namespace skua::block {

struct OpenVolume {
  Lane& lane;
  skua_blk_volume_info info{};
  uint64_t losses = 0;  // Those of the lane that it has been told of, or others before it.
  size_t requests = 0;
};

// It can be used again once it has reported, and then allocates nothing for the same shape.
class Transfer final : public Task {
 public:
  Transfer(Session& session, Clock::duration patience) : session_(session), patience_(patience) {}

  static bool IsValid(const skua_blk_request& request);

  // Returns true if it has its outcome already.
  bool Start(OpenVolume& volume, const skua_blk_request& request);

  bool OnEnded(Part& part) override;
  void Cancel() override;
  void Report() override;

 private:
  struct Slice : Part {
    std::vector<iovec> segments;
  };

  void Issue(Slice& slice);
  size_t TakeSegments(std::vector<iovec>& segments, size_t most_bytes);
  void KeepSoundExtents(size_t count, uint32_t length);

  Session& session_;
  const Clock::duration patience_;
  OpenVolume* volume_ = nullptr;
  skua_blk_callback done_ = nullptr;
  void* user_ = nullptr;
  Request next_;  // Its length is not used.
  uint64_t left_bytes_ = 0;
  uint64_t known_losses_ = 0;  // When it began.
  std::optional<uint64_t> first_epoch_;
  std::vector<iovec> segments_;
  size_t next_segment_ = 0;
  std::vector<std::unique_ptr<Slice>> slices_;
  size_t open_slices_ = 0;
  std::vector<skua_blk_extent> extents_;
  Outcome outcome_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_TRANSFER_H_
