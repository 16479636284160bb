// The memory that a worker shares with those who inspect it.
//
// It is a memfd, which an inspector opens through /proc/PID/fd. So the kernel decides who may look,
// nothing is left behind by a kill, and the worker needs no thread and no socket. The file holds a
// StatusPage, the capture ring, and then the records of the last answer: peers, objects and paths.
//
// An inspector writes its wish, increments `bell`, and writes a byte to the worker's pipe in case
// it sleeps. Inspectors take turns by locking one byte of the file for each kind of wish. Neither
// side trusts a size or an index that the other wrote.

#ifndef SKUA_INSPECT_STATUS_FILE_H_
#define SKUA_INSPECT_STATUS_FILE_H_

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/bytes.h"
#include "base/counters.h"
#include "base/ip_host.h"
#include "packet/connection.h"

namespace skua::inspect {

inline constexpr std::string_view kStatusFileName = "skua-worker";

// The ring is mapped from here, so this is the largest page of any system.
inline constexpr size_t kStatusPageBytes = size_t{64} << 10U;
inline constexpr size_t kCaptureRingBytes = size_t{32} << 20U;
inline constexpr size_t kPeerRecordsOffset = kStatusPageBytes + kCaptureRingBytes;
inline constexpr size_t kMaxPeerRecords = size_t{1} << 18U;
inline constexpr size_t kMaxObjectRecords = size_t{1} << 16U;
inline constexpr size_t kMaxPathRecords = size_t{1} << 16U;

using WorkerGauges = std::array<uint64_t, 7>;

// An IPv6 Address would mean nothing to another process, or to another copy of Skua in this one.
struct FullAddress {
  base::IpHost host;
  uint16_t port = 0;
};

struct PeerRecord {
  FullAddress local;
  FullAddress remote;
  FullAddress moved_to;  // Its port is zero if the peer has not moved.
  std::array<uint64_t, 12> values;
  packet::PeerDrops drops;
  KeyId key;
};

struct PathRecord {
  FullAddress local;
  FullAddress remote;
  std::array<uint64_t, 7> values;
  uint32_t peer;  // The index of its PeerRecord.
  uint16_t rail;
  int16_t entropy;  // Negative for the rail as a whole.
};

// One reading of an ObjectReport.
struct ObjectRecord {
  std::array<char, 32> kind;
  std::array<char, 64> object;
  std::array<char, 32> name;
  std::array<char, 96> meaning;
  uint64_t value;
  uint32_t cumulative;
  uint32_t index;  // Of its object.
};

constexpr size_t ObjectRecordsOffset(size_t peer_records) {
  return kPeerRecordsOffset + peer_records * sizeof(PeerRecord);
}

constexpr size_t PathRecordsOffset(size_t peer_records, size_t object_records) {
  return ObjectRecordsOffset(peer_records) + object_records * sizeof(ObjectRecord);
}

// In the ring, each is followed by `captured_bytes` of payload.
struct FrameRecord {
  int64_t time_ns;  // Since 1970.
  FullAddress source;
  FullAddress destination;  // Of the same family.
  uint16_t bytes;
  uint16_t captured_bytes;
  uint8_t traffic_class;  // ECN, and the DSCP of a frame that was sent with a mark.
  uint8_t outbound;
  uint8_t clear_text;  // It is what a sealed packet holds, and was never on the wire.
};

struct StatusPage {
  // Fixed once `layout` is set.
  std::atomic<uint64_t> layout;
  std::array<char, 32> version;
  std::array<char, 256> device;
  uint32_t id;
  int pipe_descriptor;
  uint64_t pipe_inode;

  // Written by inspectors.
  alignas(64) std::atomic<uint32_t> bell;
  std::atomic<uint32_t> max_peers;
  std::atomic<uint32_t> snap_bytes;
  std::atomic<uint64_t> question;
  std::atomic<uint64_t> capture_wanted;  // Names one capture. Zero: none.
  std::atomic<uint64_t> clear_text_for;  // A name, so that no later capture inherits the wish.
  alignas(64) std::atomic<uint64_t> ring_taken;

  // Written by the worker.
  alignas(64) std::atomic<uint64_t> answer;  // The question that the next four fields are for.
  WorkerGauges gauges;
  uint64_t peer_records;
  uint64_t object_records;
  uint64_t path_records;
  std::atomic<uint64_t> capture_running;
  std::atomic<uint64_t> ring_filled;
  std::atomic<uint64_t> frames_missed;
  alignas(64) base::Counters counters;
};
static_assert(sizeof(StatusPage) <= kStatusPageBytes);

// Tells apart builds of one version that differ.
inline constexpr uint64_t kStatusLayout =
    uint64_t{sizeof(FrameRecord) ^ sizeof(ObjectRecord) ^ sizeof(PathRecord)} << 56U |
    uint64_t{kStatusPageBytes + sizeof(StatusPage)} << 32U | base::kCountKinds << 16U |
    sizeof(PeerRecord);

enum class Turn : uint8_t { kQuestion, kCapture };

inline struct flock LockFor(Turn turn, int type) {
  return {.l_type = static_cast<int16_t>(type), .l_start = static_cast<off_t>(turn), .l_len = 1};
}

struct Unmap {
  void operator()(void* memory) const { munmap(memory, size); }
  size_t size = 0;
};

// Null on failure. With no descriptor, the memory is the caller's alone.
template <typename T>
std::unique_ptr<T, Unmap> Map(int descriptor, size_t offset, size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, descriptor,
                      static_cast<off_t>(offset));
  return {memory == MAP_FAILED ? nullptr : static_cast<T*>(memory), {size}};
}

// Positions count bytes since the capture began.
class CaptureRing {
 public:
  CaptureRing() = default;
  explicit CaptureRing(int descriptor)
      : memory_(Map<std::byte>(descriptor, kStatusPageBytes, kCaptureRingBytes)) {}

  bool valid() const { return memory_ != nullptr; }

  // These return the position after the bytes.
  uint64_t Put(uint64_t position, base::Bytes bytes) {
    const size_t first = BeforeWrap(position, bytes.size());
    base::Copy(memory_.get() + position % kCaptureRingBytes, bytes.data(), first);
    base::Copy(memory_.get(), bytes.data() + first, bytes.size() - first);
    return position + bytes.size();
  }

  uint64_t Get(uint64_t position, base::MutableBytes bytes) const {
    const size_t first = BeforeWrap(position, bytes.size());
    base::Copy(bytes.data(), memory_.get() + position % kCaptureRingBytes, first);
    base::Copy(bytes.data() + first, memory_.get(), bytes.size() - first);
    return position + bytes.size();
  }

 private:
  static size_t BeforeWrap(uint64_t position, size_t size) {
    return std::min(size, kCaptureRingBytes - position % kCaptureRingBytes);
  }

  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_STATUS_FILE_H_
