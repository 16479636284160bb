// The block protocol, as doc/block-protocol.md specifies it.
//
// A request is an active message and its answer a tagged message, which lands in the buffer that
// the initiator posted: a read is one round trip, with no copy beyond the link's own.

#ifndef SKUA_APPS_BLK_PROTOCOL_H_
#define SKUA_APPS_BLK_PROTOCOL_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

namespace skua::blk {

inline constexpr uint8_t kVersion = 1;
inline constexpr uint8_t kRequestHandler = 0xb1;

inline constexpr size_t kMaxTransferBytes = size_t{1} << 20U;
inline constexpr size_t kMaxDiscardBytes = size_t{64} << 20U;
inline constexpr size_t kMaxDepth = 1024;  // One initiator's unanswered requests.

enum class Command : uint8_t { kDescribe, kRead, kWrite, kFlush, kDiscard, kPing };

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
};

// A phrase that names the cause.
const char* Describe(Status status);

// The write or discard is answered only once it would survive a power cut.
inline constexpr uint16_t kDurable = 1;

struct Request {
  uint8_t version = kVersion;
  Command command = Command::kDescribe;
  uint16_t flags = 0;
  uint32_t length = 0;
  uint64_t tag = 0;
  uint64_t volume = 0;
  uint64_t offset = 0;

  bool changes_volume() const { return command == Command::kWrite || command == Command::kDiscard; }
};

// "a read of 4096 bytes at 8192"
std::string ToString(const Request& request);

using RequestWords = std::array<uint64_t, 4>;

constexpr RequestWords Encode(const Request& request) {
  return {request.version | static_cast<uint64_t>(request.command) << 8U |
              uint64_t{request.flags} << 16U | uint64_t{request.length} << 32U,
          request.tag, request.volume, request.offset};
}

constexpr Request Decode(const RequestWords& words) {
  return {.version = static_cast<uint8_t>(words[0]),
          .command = static_cast<Command>(words[0] >> 8U),
          .flags = static_cast<uint16_t>(words[0] >> 16U),
          .length = static_cast<uint32_t>(words[0] >> 32U),
          .tag = words[1],
          .volume = words[2],
          .offset = words[3]};
}

// The data word of an answer. The epoch changes when the target may have lost unflushed writes.
constexpr uint64_t AnswerWord(Status status, uint64_t epoch) {
  return static_cast<uint64_t>(status) | epoch << 8U;
}
constexpr Status StatusOf(uint64_t word) { return static_cast<Status>(word); }
constexpr uint64_t EpochOf(uint64_t word) { return word >> 8U; }

// The payload of the answer to kDescribe, which travels as it lies in memory.
struct Description {
  static constexpr uint64_t kReadOnly = 1;

  uint64_t volume = 0;
  uint64_t size_bytes = 0;
  uint64_t flags = 0;

  bool read_only() const { return (flags & kReadOnly) != 0; }
};
static_assert(std::endian::native == std::endian::little && sizeof(Description) == 24);

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_PROTOCOL_H_
