#include "block/initiator/transfer.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"

namespace skua::block {
namespace {

constexpr size_t kMostSlices = 64;

}  // namespace

bool Transfer::IsValid(const skua_blk_request& request) {
  if (request.done == nullptr) return false;
  const bool changes = request.operation == SKUA_BLK_WRITE || request.operation == SKUA_BLK_DISCARD;
  if (request.flags > (changes ? SKUA_BLK_FUA : 0)) return false;
  switch (request.operation) {
    case SKUA_BLK_READ:
    case SKUA_BLK_WRITE: {
      if (request.buffers == nullptr && request.buffer_count != 0) return false;
      uint64_t missing = request.length;
      for (const iovec& each : Buffers(request.buffers, request.buffer_count)) {
        if (each.iov_base == nullptr && each.iov_len != 0) return false;
        missing -= std::min(missing, each.iov_len);
      }
      return missing == 0;
    }
    case SKUA_BLK_FLUSH:
      return request.offset == 0 && request.length == 0;
    case SKUA_BLK_DISCARD:
      return true;
    case SKUA_BLK_EXTENTS:
      return request.length != 0;
    default:
      return false;
  }
}

bool Transfer::Start(OpenVolume& volume, const skua_blk_request& request) {
  volume_ = &volume;
  ++volume.requests;
  done_ = request.done;
  user_ = request.user;
  outcome_.error = 0;
  outcome_.text.clear();
  extents_.clear();
  known_losses_ = volume.losses;
  first_epoch_.reset();
  const uint64_t size = volume.info.size_bytes;
  if (request.offset > size || request.length > size - request.offset) {
    outcome_ = {EINVAL, absl::StrCat("the ", request.length, " bytes at ", request.offset,
                                     " reach past the end of the volume, which has ", size)};
    return true;
  }
  next_ = {.command = static_cast<Command>(request.operation),
           .flags = static_cast<uint16_t>(request.flags),
           .offset = request.offset};
  left_bytes_ = request.length;
  if (next_.command == Command::kExtents) {
    left_bytes_ = std::min<uint64_t>(left_bytes_, kMaxExtentsBytes);
    if ((volume.info.flags & SKUA_BLK_HAS_EXTENTS) == 0) {
      KeepSoundExtents(0, left_bytes_);
      return true;
    }
    extents_.resize(kMaxExtents);
  }
  if (next_.transfers()) segments_.assign(request.buffers, request.buffers + request.buffer_count);
  next_segment_ = 0;
  do {
    if (open_slices_ == slices_.size()) slices_.push_back(std::make_unique<Slice>());
    Issue(*slices_[open_slices_]);
  } while (left_bytes_ != 0 && open_slices_ < kMostSlices);
  return false;
}

void Transfer::Issue(Slice& slice) {
  size_t bytes = std::min<uint64_t>(left_bytes_, MostBytesOf(next_.command));
  slice.segments.clear();
  if (next_.transfers()) bytes = TakeSegments(slice.segments, bytes);
  if (!extents_.empty()) {
    slice.segments.push_back({extents_.data(), extents_.size() * sizeof(skua_blk_extent)});
  }
  slice.task = this;
  slice.request = next_;
  slice.request.length = bytes;
  slice.buffers = slice.segments;
  slice.patience = patience_;
  next_.offset += bytes;
  left_bytes_ -= bytes;
  ++open_slices_;
  session_.Submit(volume_->lane, slice);
}

size_t Transfer::TakeSegments(std::vector<iovec>& segments, size_t most_bytes) {
  size_t bytes = 0;
  while (bytes < most_bytes && segments.size() < kMaxSegments) {
    iovec& rest = segments_[next_segment_];
    const size_t taken = std::min(rest.iov_len, most_bytes - bytes);
    if (taken != 0) segments.push_back({rest.iov_base, taken});
    bytes += taken;
    rest = {static_cast<std::byte*>(rest.iov_base) + taken, rest.iov_len - taken};
    if (rest.iov_len == 0) ++next_segment_;
  }
  return bytes;
}

bool Transfer::OnEnded(Part& part) {
  --open_slices_;
  if (part.ok() && !first_epoch_) first_epoch_ = part.epoch;
  const Command command = part.request.command;
  if (command == Command::kExtents && (part.ok() || part.status == Status::kUnsupported)) {
    KeepSoundExtents(part.ok() ? part.answer_bytes / sizeof(skua_blk_extent) : 0,
                     part.request.length);
  } else if (!part.ok()) {
    if (outcome_.error == 0) outcome_ = FailureOf(part, volume_->info.flags);
  } else if (command == Command::kFlush && known_losses_ != volume_->lane.losses) {
    volume_->lane.reported_losses = volume_->losses = volume_->lane.losses;
    outcome_ = {EIO, "the target's machine restarted, and writes since the last flush may be lost"};
  }
  if (left_bytes_ != 0 && outcome_.error == 0) Issue(static_cast<Slice&>(part));
  return open_slices_ == 0;
}

// To call a range data is always right.
void Transfer::KeepSoundExtents(size_t count, uint32_t length) {
  size_t kept = 0;
  for (uint32_t left = length; kept < count; ++kept) {
    skua_blk_extent& extent = extents_[kept];
    extent = {std::min(extent.length, left),
              extent.flags & (SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO)};
    if (extent.length == 0) break;
    left -= extent.length;
  }
  extents_.resize(kept);
  if (kept == 0) extents_.push_back({length, 0});
}

void Transfer::Cancel() { outcome_ = {ECANCELED, "the initiator was closed"}; }

void Transfer::Report() {
  const skua_blk_result result = {.size = sizeof result,
                                  .error = outcome_.error,
                                  .text = outcome_.text.c_str(),
                                  .epoch = first_epoch_.value_or(0),
                                  .extents = extents_.data(),
                                  .extent_count = outcome_.error == 0 ? extents_.size() : 0};
  --volume_->requests;
  done_(user_, &result);
}

}  // namespace skua::block
