// The block protocol, as doc/block-protocol.md specifies it.
//
// A request is an active message and its answer a tagged message, which lands in the buffer that
// the initiator posted: a read is one round trip, with no copy beyond the link's own.

#ifndef SKUA_BLOCK_PROTOCOL_H_
#define SKUA_BLOCK_PROTOCOL_H_

#include <skua/blk.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace skua::block {

inline constexpr uint8_t kVersion = 1;
inline constexpr uint8_t kRequestHandler = 0xb1;
inline constexpr uint8_t kListHandler = 0xb1;  // Of a call, and those are numbered apart.

inline constexpr size_t kMaxTransferBytes = size_t{1} << 20U;
inline constexpr size_t kMaxDiscardBytes = size_t{64} << 20U;
inline constexpr size_t kMaxExtentsBytes = size_t{1} << 30U;
inline constexpr size_t kMaxExtents = 512;  // In one answer.
inline constexpr size_t kMaxBlockBytes = size_t{64} << 10U;

// One initiator's unanswered requests: for one volume, and for all.
inline constexpr size_t kMaxDepth = 1024;
inline constexpr size_t kMaxTotalDepth = 8192;

enum class Command : uint8_t { kDescribe, kRead, kWrite, kFlush, kDiscard, kPing, kExtents };
static_assert(static_cast<int>(Command::kRead) == SKUA_BLK_READ &&
              static_cast<int>(Command::kWrite) == SKUA_BLK_WRITE &&
              static_cast<int>(Command::kFlush) == SKUA_BLK_FLUSH &&
              static_cast<int>(Command::kDiscard) == SKUA_BLK_DISCARD &&
              static_cast<int>(Command::kExtents) == SKUA_BLK_EXTENTS);

// The longest range that one request may name.
constexpr size_t MostBytesOf(Command command) {
  switch (command) {
    case Command::kRead:
    case Command::kWrite:
      return kMaxTransferBytes;
    case Command::kDiscard:
      return kMaxDiscardBytes;
    case Command::kExtents:
      return kMaxExtentsBytes;
    default:
      return 0;
  }
}

enum class Status : uint8_t {
  kOk,
  kBadVersion,
  kBadRequest,
  kWrongVolume,
  kPastEnd,
  kReadOnly,
  kNoSpace,
  kIoError,
  kUnsupported,
  kTooDeep,
  kDenied,
  kSuperseded,
};

// A phrase that names the cause.
const char* Describe(Status status);

// The write or discard is answered only once it would survive a power cut.
inline constexpr uint16_t kDurable = SKUA_BLK_FUA;

struct Request {
  uint8_t version = kVersion;
  Command command = Command::kDescribe;
  uint16_t flags = 0;
  uint32_t length = 0;
  uint64_t tag = 0;
  uint64_t volume = 0;
  uint64_t offset = 0;
  uint64_t initiator = 0;   // Random. Zero from one that does not say.
  uint64_t generation = 0;  // Grows whenever the initiator abandons a request.

  bool transfers() const { return command == Command::kRead || command == Command::kWrite; }
  bool changes_volume() const { return command == Command::kWrite || command == Command::kDiscard; }
};

// "a read of 4096 bytes at 8192"
std::string ToString(const Request& request);

using RequestWords = std::array<uint64_t, 6>;
inline constexpr size_t kRequiredWords = 4;

constexpr RequestWords Encode(const Request& request) {
  return {request.version | static_cast<uint64_t>(request.command) << 8U |
              uint64_t{request.flags} << 16U | uint64_t{request.length} << 32U,
          request.tag,
          request.volume,
          request.offset,
          request.initiator,
          request.generation};
}

constexpr Request Decode(const RequestWords& words) {
  return {.version = static_cast<uint8_t>(words[0]),
          .command = static_cast<Command>(words[0] >> 8U),
          .flags = static_cast<uint16_t>(words[0] >> 16U),
          .length = static_cast<uint32_t>(words[0] >> 32U),
          .tag = words[1],
          .volume = words[2],
          .offset = words[3],
          .initiator = words[4],
          .generation = words[5]};
}

// The data word of an answer. The epoch changes when the target may have lost unflushed writes.
constexpr uint64_t AnswerWord(Status status, uint64_t epoch) {
  return static_cast<uint64_t>(status) | epoch << 8U;
}
constexpr Status StatusOf(uint64_t word) { return static_cast<Status>(word); }
constexpr uint64_t EpochOf(uint64_t word) { return word >> 8U; }

// The payload of the answer to kDescribe, which travels as it lies in memory.
struct Description {
  // The flags are those of <skua/blk.h>, below the logarithm of the block size.
  static constexpr unsigned kBlockShift = 8;

  uint64_t volume = 0;
  uint64_t size_bytes = 0;
  uint64_t flags = 0;
};
static_assert(std::endian::native == std::endian::little && sizeof(Description) == 24);

// The answer to a list call is an array of these.
struct ListEntry {
  Description description;
  std::array<char, SKUA_BLK_NAME_BYTES> name{};
};
static_assert(sizeof(ListEntry) == 88);

bool IsVolumeName(std::string_view name);

}  // namespace skua::block

#endif  // SKUA_BLOCK_PROTOCOL_H_
