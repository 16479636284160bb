#include "core/scattered_buffer.h"

#include <algorithm>
#include <cstring>

namespace skua::test {

Content MakeContent(size_t size, uint64_t seed) {
  Content content(size + sizeof(uint64_t));
  uint64_t word = base::Random(seed).Next();
  for (size_t i = 0; i < size; i += sizeof word) {
    base::Store(content.data() + i, word += 0x9e3779b97f4a7c15U);
  }
  content.resize(size);
  return content;
}

ScatteredBuffer::ScatteredBuffer(size_t size, size_t segments, base::Random& random) {
  constexpr size_t kGuardBytes = 9;
  memory_.resize(size + (segments + 1) * kGuardBytes);
  Blank();
  std::byte* end = memory_.data() + memory_.size();
  for (; segments != 0; --segments) {
    const size_t length = segments == 1 ? size : random.Below(size / segments * 2 + 1);
    size -= length;
    end -= kGuardBytes + length;
    segments_.push_back({end, length});
  }
}

void ScatteredBuffer::Scatter(base::Bytes content) {
  for (const iovec& segment : segments_) {
    base::Copy(static_cast<std::byte*>(segment.iov_base), content.data(), segment.iov_len);
    content = content.subspan(segment.iov_len);
  }
}

Content ScatteredBuffer::Take(size_t size) {
  Content content;
  for (const iovec& segment : segments_) {
    auto* first = static_cast<std::byte*>(segment.iov_base);
    const size_t length = std::min(segment.iov_len, size - content.size());
    content.insert(content.end(), first, first + length);
    std::memset(first, static_cast<int>(kBlank), length);
  }
  return content;
}

void ScatteredBuffer::Blank() {
  if (!memory_.empty()) std::memset(memory_.data(), static_cast<int>(kBlank), memory_.size());
}

bool ScatteredBuffer::IsBlank() const {
  return memory_.empty() || (memory_[0] == kBlank &&
                             std::memcmp(memory_.data(), &memory_[1], memory_.size() - 1) == 0);
}

}  // namespace skua::test
