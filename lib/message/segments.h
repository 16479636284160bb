// A user's scatter list, remembered, and addressed by byte offset. One segment needs no memory.

#ifndef SKUA_MESSAGE_SEGMENTS_H_
#define SKUA_MESSAGE_SEGMENTS_H_

#include <skua/types.h>

#include <algorithm>
#include <cstddef>

#include "base/bytes.h"
#include "base/likely.h"
#include "base/size_class_pool.h"
#include "message/request.h"

namespace skua::message {

inline bool IsValid(const iovec& buffer) {
  return buffer.iov_len <= (SKUA_LIKELY(buffer.iov_base != nullptr) ? kMaxMessageBytes : 0);
}

// Adds up `buffers`, and checks them against the limits.
inline Error Measure(Buffers buffers, size_t& bytes) {
  if (SKUA_LIKELY(buffers.size() == 1 && buffers[0].iov_base != nullptr)) {
    bytes = buffers[0].iov_len;
    return bytes <= kMaxMessageBytes ? Error::kNone : Error::kTooLarge;
  }
  if (buffers.size() > kMaxSegments) return Error::kTooManySegments;
  bytes = 0;
  for (const iovec& buffer : buffers) {
    if (buffer.iov_len > kMaxMessageBytes - bytes) return Error::kTooLarge;
    if (buffer.iov_base == nullptr && buffer.iov_len != 0) return Error::kInvalidArgument;
    bytes += buffer.iov_len;
  }
  return Error::kNone;
}

// Copies all of `buffers`, and returns the end of the copy.
inline std::byte* Gather(Buffers buffers, std::byte* to) {
  for (const iovec& buffer : buffers) {
    base::Copy(to, static_cast<const std::byte*>(buffer.iov_base), buffer.iov_len);
    to += buffer.iov_len;
  }
  return to;
}

class Segments {
 public:
  Segments() = default;
  explicit Segments(base::MutableBytes bytes) : first_(bytes.data()), size_(bytes.size()) {}

  // For a fresh object; `size` is from Measure.
  void Assign(Buffers buffers, size_t size, base::SizeClassPool& pool) {
    size_ = size;
    if (buffers.empty()) return;
    first_ = static_cast<std::byte*>(buffers.front().iov_base);
    if (SKUA_UNLIKELY(buffers.front().iov_len != size)) KeepList(buffers, pool);
  }

  size_t size() const { return size_; }
  std::byte* first() const { return first_; }
  bool is_contiguous() const { return list_.size() == 0; }

  // The range if it lies within one segment, and otherwise nothing.
  base::Bytes View(size_t offset, size_t size) const {
    return is_contiguous() ? base::Bytes(first_ + offset, size) : ViewInList(offset, size);
  }

  // As much of the range as lies in its first segment.
  base::Bytes LongestView(size_t offset, size_t size) const;
  // Lists the range in `room`, which holds kMaxSegments. What lies past the end is left out.
  std::span<iovec> List(size_t offset, size_t size, std::span<iovec> room) const;

  void CopyOut(size_t offset, base::MutableBytes to) const {
    if (SKUA_LIKELY(is_contiguous())) return base::Copy(to.data(), first_ + offset, to.size());
    CopyOutOfList(offset, to);
  }

  // What lies past the end is dropped.
  void CopyIn(size_t offset, base::Bytes from) const {
    if (offset >= size_) return;
    from = from.first(std::min(from.size(), size_ - offset));
    if (SKUA_LIKELY(is_contiguous())) {
      return base::Copy(first_ + offset, from.data(), from.size());
    }
    CopyIntoList(offset, from);
  }

 private:
  void KeepList(Buffers buffers, base::SizeClassPool& pool);
  base::Bytes ViewInList(size_t offset, size_t size) const;
  void CopyOutOfList(size_t offset, base::MutableBytes to) const;
  void CopyIntoList(size_t offset, base::Bytes from) const;

  // Calls `visit(piece, bytes_before)` for each contiguous piece of a range.
  template <typename Visitor>
  void Walk(size_t offset, size_t size, Visitor visit) const;

  std::byte* first_ = nullptr;
  size_t size_ = 0;
  base::SizeClassPool::Block list_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEGMENTS_H_
