#include "message/segments.h"

#include <cstring>

namespace skua::message {

[[gnu::noinline]] void Segments::KeepList(Buffers buffers, base::SizeClassPool& pool) {
  list_ = pool.Allocate(buffers.size_bytes());
  std::memcpy(list_.data(), buffers.data(), buffers.size_bytes());
}

template <typename Visitor>
void Segments::Walk(size_t offset, size_t size, Visitor visit) const {
  size_t done = 0;
  for (const std::byte* entry = list_.data(); done < size; entry += sizeof(iovec)) {
    const auto segment = base::Load<iovec>(entry);
    if (offset >= segment.iov_len) {
      offset -= segment.iov_len;
      continue;
    }
    const size_t bytes = std::min(segment.iov_len - offset, size - done);
    visit(base::MutableBytes(static_cast<std::byte*>(segment.iov_base) + offset, bytes), done);
    done += bytes;
    offset = 0;
  }
}

base::Bytes Segments::ViewInList(size_t offset, size_t size) const {
  base::Bytes view;
  Walk(offset, size, [&](base::MutableBytes piece, size_t /*before*/) {
    if (piece.size() == size) view = piece;
  });
  return view;
}

base::Bytes Segments::LongestView(size_t offset, size_t size) const {
  if (is_contiguous()) return {first_ + offset, size};
  base::Bytes view;
  Walk(offset, size, [&](base::MutableBytes piece, size_t before) {
    if (before == 0) view = piece;
  });
  return view;
}

std::span<iovec> Segments::List(size_t offset, size_t size, std::span<iovec> room) const {
  if (offset >= size_) return {};
  size = std::min(size, size_ - offset);
  size_t count = 0;
  if (is_contiguous()) {
    room[count++] = {first_ + offset, size};
  } else {
    Walk(offset, size, [&](base::MutableBytes piece, size_t /*before*/) {
      room[count++] = {piece.data(), piece.size()};
    });
  }
  return room.first(count);
}

[[gnu::noinline]] void Segments::CopyOutOfList(size_t offset, base::MutableBytes to) const {
  Walk(offset, to.size(), [&](base::MutableBytes piece, size_t before) {
    std::memcpy(&to[before], piece.data(), piece.size());
  });
}

[[gnu::noinline]] void Segments::CopyIntoList(size_t offset, base::Bytes from) const {
  Walk(offset, from.size(), [&](base::MutableBytes piece, size_t before) {
    std::memcpy(piece.data(), &from[before], piece.size());
  });
}

}  // namespace skua::message
