// The checksums that copy as they go, against ISA-L's table-driven one.

#include "wire/crc32c.h"

#include <gtest/gtest.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <random>
#include <vector>

namespace skua::wire {
namespace {

using Buffer = std::vector<std::byte>;

constexpr std::byte kUntouched{0xa5};

// Exactly as long as asked, so that the address sanitizer sees a read past it.
Buffer RandomBytes(size_t size) {
  std::minstd_rand random(size);
  Buffer bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8U);
  return bytes;
}

// Of a zero word, as a header would come first, and then `bytes`.
uint32_t Expected(Buffer bytes) {
  bytes.insert(bytes.begin(), sizeof(uint64_t), std::byte{0});
  return ~crc32_iscsi_base(reinterpret_cast<unsigned char*>(bytes.data()),
                           static_cast<int>(bytes.size()), ~0U);
}

Crc32c Started() { return Crc32c().Add(uint64_t{0}); }

Buffer Room(size_t size) { return Buffer(size + 128, kUntouched); }

Buffer RoomWith(const Buffer& bytes, size_t offset) {
  Buffer room = Room(bytes.size());
  std::copy(bytes.begin(), bytes.end(), &room[offset]);
  return room;
}

TEST(Crc32c, ACopyIsExactAndSummedAtEveryLength) {
  for (size_t size = 0; size < 10'000; size += size < 1600 ? 1 : 61) {
    const Buffer bytes = RandomBytes(size);
    const size_t offset = size * 7 % 61;
    Buffer room = Room(size);
    ASSERT_EQ(Started().Add(bytes).value(), Expected(bytes)) << size;
    ASSERT_EQ(Started().AddCopy(&room[offset], bytes).value(), Expected(bytes)) << size;
    ASSERT_EQ(room, RoomWith(bytes, offset)) << size;
  }
}

TEST(Crc32c, SumsOneBufferWhileItCopiesAnotherOfAnyLengthAndAlignment) {
  const size_t sizes[] = {0,    1,    255,  319,  320,  321,  383,  384, 700,
                          1280, 1343, 1434, 1468, 8934, 8968, 9599, 9600};
  for (const size_t summed_size : sizes) {
    const Buffer summed = RandomBytes(summed_size);
    const uint32_t expected = Expected(summed);
    for (const size_t copied_size : sizes) {
      Buffer copied = RandomBytes(copied_size);
      std::reverse(copied.begin(), copied.end());
      for (size_t offset = 0; offset < 64; ++offset) {
        SCOPED_TRACE(testing::Message() << summed_size << " " << copied_size << " " << offset);
        Buffer room = Room(copied_size);
        ASSERT_EQ(Started().AddWhileCopying(summed, &room[offset], copied).value(), expected);
        ASSERT_EQ(room, RoomWith(copied, offset));
      }
    }
  }
}

}  // namespace
}  // namespace skua::wire
