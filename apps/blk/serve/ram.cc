// Holes are found in /proc/self/pagemap. mincore would take a page in swap for one.

#include "blk/serve/ram.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"

namespace skua::blk::serve {
namespace {

constexpr uint64_t kPagePresent = uint64_t{1} << 63U;
constexpr uint64_t kPageSwapped = uint64_t{1} << 62U;
constexpr uint64_t kPageExclusive = uint64_t{1} << 56U;

// For one request, which runs in the poll loop. Each takes a few hundred microseconds.
constexpr uint64_t kMostPagesMapped = 65536;
constexpr uint64_t kMostBytesCompared = uint64_t{16} << 20U;

bool IsAllZeros(const std::byte* bytes, size_t length) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes, bytes + 1, length - 1) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ram>> Ram::Open(uint64_t size_bytes) {
  void* memory =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot get ", size_bytes, " bytes of RAM"));
  }
  return std::unique_ptr<Ram>(new Ram(static_cast<std::byte*>(memory), size_bytes));
}

Ram::Ram(std::byte* memory, uint64_t size_bytes)
    : memory_(memory),
      size_bytes_(size_bytes),
      page_bytes_(getpagesize()),
      page_map_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)),
      has_extents_(PageMapWorks()) {
  madvise(memory, size_bytes, MADV_HUGEPAGE);  // Only a hint: random access misses the TLB less.
}

Ram::~Ram() { munmap(memory_, size_bytes_); }

// A sandbox or an emulator may give a map that is empty, or is not ours.
bool Ram::PageMapWorks() {
  uint64_t touched = 0;
  uint64_t freed = 0;
  *static_cast<volatile std::byte*>(memory_) = std::byte{0};
  return ReadPageMap(0, {&touched, 1}) && madvise(memory_, size_bytes_, MADV_DONTNEED) == 0 &&
         ReadPageMap(0, {&freed, 1}) && (touched & ~freed & kPagePresent) != 0;
}

bool Ram::ReadPageMap(uint64_t first_page, std::span<uint64_t> entries) const {
  const uint64_t index = reinterpret_cast<uintptr_t>(memory_) / page_bytes_ + first_page;
  return pread(page_map_.get(), entries.data(), entries.size_bytes(),
               static_cast<off_t>(index * sizeof(uint64_t))) ==
         static_cast<ssize_t>(entries.size_bytes());
}

void Ram::Submit(skua_blk_io* io) {
  if (io->operation == SKUA_BLK_DISCARD) Discard(io->offset, io->length);
  if (io->operation == SKUA_BLK_EXTENTS && has_extents_) AddExtents(io);
  skua_blk_io_complete(io, 0);
}

// Whole pages go back to the system, and the edges are cleared.
void Ram::Discard(uint64_t begin, uint64_t length) {
  const uint64_t end = begin + length;
  const uint64_t first = std::min(end, (begin + page_bytes_ - 1) / page_bytes_ * page_bytes_);
  uint64_t last = std::max(first, end / page_bytes_ * page_bytes_);
  if (first != last && madvise(memory_ + first, last - first, MADV_DONTNEED) != 0) last = first;
  std::memset(memory_ + begin, 0, first - begin);
  std::memset(memory_ + last, 0, end - last);
}

void Ram::AddExtents(skua_blk_io* io) const {
  const uint64_t first = io->offset / page_bytes_;
  const uint64_t last = (io->offset + io->length - 1) / page_bytes_;
  std::vector<uint64_t> entries(std::min(last - first + 1, kMostPagesMapped));
  if (!ReadPageMap(first, entries)) return;
  uint64_t at = io->offset;
  uint64_t compared_bytes = 0;
  for (const uint64_t entry : entries) {
    const uint64_t length = std::min(page_bytes_ - at % page_bytes_, io->offset + io->length - at);
    bool is_hole = (entry & (kPagePresent | kPageSwapped)) == 0;
    // A hole that has been read is the system's shared page of zeros.
    if ((entry & (kPagePresent | kPageExclusive)) == kPagePresent) {
      is_hole = IsAllZeros(memory_ + at, length);
      compared_bytes += length;
    }
    const uint32_t flags = is_hole ? SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO : 0;
    if (!skua_blk_io_add_extent(io, length, flags) || compared_bytes >= kMostBytesCompared) return;
    at += length;
  }
}

}  // namespace skua::blk::serve
