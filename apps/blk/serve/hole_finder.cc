#include "blk/serve/hole_finder.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace skua::blk::serve {

std::vector<skua_blk_extent> HoleFinder::Find(uint64_t offset, uint64_t length, uint64_t discards) {
  if (std::exchange(discards_, discards) != discards) data_end_ = 0;
  std::vector<skua_blk_extent> extents;
  const uint64_t end = offset + length;
  const auto add = [&](uint64_t until, uint32_t flags) {
    extents.push_back({static_cast<uint32_t>(std::min(until, end) - offset), flags});
    offset = until;
  };
  while (offset < end && extents.size() < kMostExtents) {
    if (data_begin_ <= offset && offset < data_end_) {
      add(data_end_, 0);
      continue;
    }
    const auto at = static_cast<off_t>(offset);
    // Taken first, so that what someone cuts off the file does not pass for zeros.
    const off_t size = lseek(file_, 0, SEEK_END);
    off_t data = lseek(file_, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) data = size;
    if (data > at) {
      add(data, SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO);
      continue;
    }
    const off_t hole = data == at ? lseek(file_, at, SEEK_HOLE) : -1;
    if (hole <= at) break;
    data_begin_ = offset;
    data_end_ = hole;
  }
  return extents;
}

}  // namespace skua::blk::serve
