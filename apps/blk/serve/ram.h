// The memory behind a volume. All cores share it, and the library reads and writes it in place.

#ifndef SKUA_APPS_BLK_SERVE_RAM_H_
#define SKUA_APPS_BLK_SERVE_RAM_H_

#include <skua/blk.h>

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "blk/serve/descriptor.h"

namespace skua::blk::serve {

class Ram {
 public:
  static absl::StatusOr<std::unique_ptr<Ram>> Open(uint64_t size_bytes);
  ~Ram();

  std::byte* memory() const { return memory_; }
  bool has_extents() const { return has_extents_; }

  // Does a discard, a flush or a request for extents, and completes it.
  void Submit(skua_blk_io* io);

 private:
  Ram(std::byte* memory, uint64_t size_bytes);

  void Discard(uint64_t begin, uint64_t length);
  void AddExtents(skua_blk_io* io) const;
  bool ReadPageMap(uint64_t first_page, std::span<uint64_t> entries) const;
  bool PageMapWorks();

  std::byte* const memory_;
  const uint64_t size_bytes_;
  const uint64_t page_bytes_;
  const Descriptor page_map_;
  const bool has_extents_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_RAM_H_
