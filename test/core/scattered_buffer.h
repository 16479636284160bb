// An operation's memory: segments that lie in reverse order with guard bytes between them, so that
// a copy which overruns or ignores a boundary shows.

#ifndef SKUA_CORE_SCATTERED_BUFFER_H_
#define SKUA_CORE_SCATTERED_BUFFER_H_

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/random.h"

namespace skua::test {

using Content = std::vector<std::byte>;

// Bytes that differ with the seed and the position.
Content MakeContent(size_t size, uint64_t seed);

class ScatteredBuffer {
 public:
  // What a new buffer and its guards hold.
  static constexpr std::byte kBlank{0xa5};

  ScatteredBuffer() = default;

  // Cuts `size` bytes at random places, so a segment may be empty.
  ScatteredBuffer(size_t size, size_t segments, base::Random& random);

  std::span<const iovec> segments() const { return segments_; }
  base::Bytes memory() const { return memory_; }

  void Scatter(base::Bytes content);

  // Returns the first `size` bytes, and blanks them.
  Content Take(size_t size);

  void Blank();
  bool IsBlank() const;

 private:
  Content memory_;
  std::vector<iovec> segments_;
};

}  // namespace skua::test

#endif  // SKUA_CORE_SCATTERED_BUFFER_H_
