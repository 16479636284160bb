// Finds the holes of a file. It may block, and one thread uses it.

#ifndef SKUA_APPS_BLK_SERVE_HOLE_FINDER_H_
#define SKUA_APPS_BLK_SERVE_HOLE_FINDER_H_

#include <skua/blk.h>

#include <cstdint>
#include <vector>

namespace skua::blk::serve {

class HoleFinder {
 public:
  static constexpr size_t kMostExtents = 256;

  explicit HoleFinder(int file) : file_(file) {}

  // The first extents of a range of up to 2 GiB; none if the system cannot tell. `discards` is a
  // count that changes when a hole has been made.
  std::vector<skua_blk_extent> Find(uint64_t offset, uint64_t length, uint64_t discards);

 private:
  const int file_;
  // The last run of data. The system searches to its end, however little was asked for, so a copy
  // of a large file would otherwise search it again for each request.
  uint64_t data_begin_ = 0;
  uint64_t data_end_ = 0;
  uint64_t discards_ = 0;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_HOLE_FINDER_H_
