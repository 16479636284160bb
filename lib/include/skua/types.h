// The vocabulary of Skua's operations: errors, completions, limits and settings.

#ifndef SKUA_TYPES_H_
#define SKUA_TYPES_H_

#include <skua/address.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

// Marks a call whose structs have grown. It gives the call a new symbol, so that the old one can go
// on serving the programs that were built with the shorter structs.
#define SKUA_ABI_2 [[gnu::abi_tag("v2")]]

namespace skua {

// The values are stable: some travel on the wire, and the C API repeats them.
enum class [[nodiscard]] Error : uint8_t{
    kNone = 0,

    // The call was refused, and no completion follows.
    kAgain = 1,  // Poll, then try again.
    kInvalidArgument = 2,
    kTooLarge = 3,
    kTooManySegments = 4,
    kTooManyPeers = 5,  // Also in a completion, when the limit is the peer's.

    // The operation ended here.
    kTruncated = 6,
    kCanceled = 7,
    kNoMessage = 8,

    // The peer rejected the operation, and nothing was touched.
    kUnknownHandler = 9,
    kUnknownChannel = 10,
    kBadKey = 11,
    kOutOfRange = 12,
    kAccessDenied = 13,
    kNoSpace = 14,

    // The transfer stopped part of the way.
    kRevoked = 15,  // The remote region was closed.
    kAborted = 16,  // The sender withdrew its buffer.

    // The connection ended. The operation may or may not have taken effect.
    kPeerTimeout = 17,
    kPeerReset = 18,
    kPeerClosed = 19,
    kPathMtu = 20,
    kProtocol = 21,

    // Only for calls, groups and receives with a deadline.
    kDeadline = 22,
    kCallFailed = 23,  // The server's own error, whose code is in Completion::data.
    kOverloaded = 24,
    kPeerTooOld = 25,
    kNoQuorum = 26,
    kInProgress = 27,  // The outcome of a member that is still under way at a quorum.

    kNoSuchShard = 28,  // The address names a shard that its server does not have.

    // The two sides have no key in common, or the connection's key was removed.
    kUnauthenticated = 29,
};

// A phrase that names the cause.
constexpr const char* Describe(Error error) {
  switch (error) {
    case Error::kNone:
      return "success";
    case Error::kAgain:
      return "the queue is full: poll and try again";
    case Error::kInvalidArgument:
      return "invalid argument";
    case Error::kTooLarge:
      return "the payload is over the limit for this operation";
    case Error::kTooManySegments:
      return "the vector has more than 64 segments";
    case Error::kTooManyPeers:
      return "the limit on peers is reached";
    case Error::kTruncated:
      return "the message is longer than the receive buffer";
    case Error::kCanceled:
      return "the operation was canceled";
    case Error::kNoMessage:
      return "no such message";
    case Error::kUnknownHandler:
      return "the peer has no such handler";
    case Error::kUnknownChannel:
      return "the peer has no such connection or receive context";
    case Error::kBadKey:
      return "the peer has no region with this key";
    case Error::kOutOfRange:
      return "the range lies outside the remote region";
    case Error::kAccessDenied:
      return "the remote region does not grant this access";
    case Error::kNoSpace:
      return "the peer holds too many replies that it has not pulled";
    case Error::kRevoked:
      return "the remote region was closed during the transfer";
    case Error::kAborted:
      return "the sender withdrew the message during the transfer";
    case Error::kPeerTimeout:
      return "the peer did not answer before the deadline";
    case Error::kPeerReset:
      return "the peer restarted or dropped the connection";
    case Error::kPeerClosed:
      return "the peer closed its endpoint";
    case Error::kPathMtu:
      return "the path MTU is too small: small packets pass and large ones do not";
    case Error::kProtocol:
      return "the peer broke the protocol";
    case Error::kDeadline:
      return "the deadline passed";
    case Error::kCallFailed:
      return "the server's handler failed the call";
    case Error::kOverloaded:
      return "the server shed the call";
    case Error::kPeerTooOld:
      return "the peer runs a version of Skua that has no calls";
    case Error::kNoQuorum:
      return "too few members of the group succeeded";
    case Error::kInProgress:
      return "still under way";
    case Error::kNoSuchShard:
      return "the server has no shard with this index";
    case Error::kUnauthenticated:
      return "the peer has no key in common with this endpoint";
  }
  return "unknown error";
}

inline constexpr size_t kMaxSegments = 64;
inline constexpr size_t kMaxMessageBytes = size_t{1} << 46U;
inline constexpr size_t kMaxInjectBytes = 4096;
inline constexpr size_t kMaxArguments = 8;
inline constexpr size_t kMaxAtomicBytes = 512;
inline constexpr size_t kMaxShards = 256;

// An active message's payload of up to this size always reaches its handler in place.
inline constexpr size_t kInlinePayloadBytes = 1024;

// Each has its own order, queue limit and back-pressure, and a higher one is sent first.
enum class Priority : int8_t { kLow = -1, kNormal = 0, kHigh = 1, kUrgent = 2 };

enum class Operation : uint8_t {
  kSend,
  kReceive,
  kWrite,
  kRead,
  kAtomic,
  kFetchAtomic,
  kActiveMessage,
  kPull,
  kRemoteWrite,     // A peer's write that carried data.
  kBufferReleased,  // Only in the provider: a multi-receive buffer was let go unfilled.
  kCall,
  kGroup,
  kRoom,
};

// Names a secret key, and gives nothing of it away. Zero is no key.
using KeyId = uint64_t;

struct Completion {
  void* context = nullptr;
  void* buffer = nullptr;  // Where a received message or remote write begins.
  size_t length = 0;       // The bytes sent or placed; for a peek, the message's length.
  size_t dropped = 0;      // The bytes cut off by kTruncated.
  uint64_t tag = 0;
  uint64_t data = 0;
  Address peer;
  Operation operation = Operation::kSend;
  Error error = Error::kNone;
  bool tagged = false;
  bool has_data = false;
  bool buffer_released = false;  // Only in the provider: a multi-receive buffer's last use.
  bool may_have_run = false;     // For a call. If not, its handler has not run and never will.
  uint16_t key_number = 0;       // Opaque: for KeyOf, on the worker that gave it.
};

// A place in a peer's registered memory.
struct RemoteAddress {
  uint64_t key = 0;
  uint64_t address = 0;  // The offset in the region, plus the base that its owner chose.
};

// One of `count` endpoints that share an address, each on its own worker of one process.
struct Shard {
  size_t index = 0;
  size_t count = 0;  // At most kMaxShards. Zero: the address is not shared.
};

// What peers may do to a region. An atomic that fetches needs both rights.
struct Access {
  bool read = false;
  bool write = false;
};

// The values of both enumerations travel on the wire.
enum class AtomicOp : uint8_t {
  kMin,
  kMax,
  kSum,
  kProduct,
  kLogicalOr,
  kLogicalAnd,
  kBitOr,
  kBitAnd,
  kLogicalXor,
  kBitXor,
  kRead,
  kWrite,
  // These store the operand if `compare OP target` holds; the last merges it under a mask.
  kSwapIfEqual,
  kSwapIfNotEqual,
  kSwapIfLessOrEqual,
  kSwapIfLess,
  kSwapIfGreaterOrEqual,
  kSwapIfGreater,
  kMaskedSwap,
};

enum class AtomicType : uint8_t {
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat,
  kDouble,
  kFloatComplex,
  kDoubleComplex,
  kLongDouble,
  kLongDoubleComplex,
  kInt128,
  kUint128,
};

// Who sent an active message. A reply reaches only the same run of the same peer.
struct Requester {
  Address address;
  uint32_t connection = 0;
};

// What a handler sees. The spans point into the receive buffer, and die when the handler returns.
struct ActiveMessage {
  Requester from;
  std::span<const uint64_t> arguments;
  std::span<const std::byte> payload;  // Empty if the payload is still at the sender.
  size_t length = 0;                   // Of the payload, wherever it is.

  // Not zero if the payload is still at the sender. Then it must be pulled exactly once, now or
  // later; pulling into no buffer declines it.
  uint64_t pending = 0;

  Priority priority = Priority::kNormal;  // As it was sent. A reply may want the same.
  KeyId key = 0;                          // That the sender has shown that it has.
};

// Runs inside the poll. It may start operations, and must not poll or close anything.
using Handler = std::function<void(const ActiveMessage&)>;

struct PeerEvent {
  Address peer;
  bool up = false;

  // Why it went down; kNone if an idle peer parted by agreement. For a watched peer that is up,
  // kPeerReset if it is another process than before.
  Error cause = Error::kNone;

  KeyId key = 0;  // That the peer has shown that it has.
};

// Runs inside the poll, under the same rules as a Handler.
using PeerHook = std::function<void(const PeerEvent&)>;

// Per worker. Peers need not agree on any of them.
struct Settings {
  // A peer that owes an answer for this long has failed.
  std::chrono::milliseconds peer_timeout{10'000};
  // A peer with no traffic for this long is asked to part, which frees its state.
  std::chrono::milliseconds idle_timeout{60'000};
  // How long a close waits for its last packets to be acknowledged.
  std::chrono::milliseconds linger{500};
  // Longer messages wait at the sender until the receiver has a buffer.
  size_t eager_bytes = size_t{32} << 10U;
  // The caps on what is stored for messages that came before their receive. Senders that have
  // little stored share a reserve of as many messages again.
  size_t unexpected_bytes = size_t{64} << 20U;
  size_t unexpected_messages = 65'536;
  size_t max_peers = 262'144;
  // Whether a stream of small messages shares frames.
  bool coalesce = true;
  // The side that opened a connection sends a small packet after this much silence, so that a NAT
  // or a firewall keeps the way back open. Zero is off.
  std::chrono::milliseconds keepalive{15'000};
};

}  // namespace skua

#endif  // SKUA_TYPES_H_
