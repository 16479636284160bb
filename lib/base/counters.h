// Named event counters of one worker. Every drop has one.
//
// Only the thread that runs the worker adds to them; any thread may read them at any time.

#ifndef SKUA_BASE_COUNTERS_H_
#define SKUA_BASE_COUNTERS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace skua::base {

enum class Count : uint8_t {
  // Links.
  kLinkFramesSent,
  kLinkFramesReceived,
  kLinkBytesSent,
  kLinkBytesReceived,
  kLinkNoBuffer,
  kLinkZeroCopyFrames,
  kLinkHandedOver,
  kLinkRelayed,
  kDropLinkDown,
  kDropLinkSend,
  kDropLinkOverrun,
  kDropNoRoute,
  kDropBadFrame,
  kDropForeignFrame,
  kDropNoPort,
  // Injected faults.
  kFaultDropped,
  kFaultDuplicated,
  kFaultReordered,
  kFaultCorrupted,
  kFaultDelayed,
  // The packet layer.
  kPacketsSent,
  kPacketsReceived,
  kPacketsResent,
  kPacketsLost,
  kAcksSent,
  kTailProbes,
  kTimeouts,
  kCongestionCuts,
  kCongestionUndos,
  kEcnMarks,
  kMtuProbes,
  kMtuShrinks,
  kPacketsSplit,
  kPathChallenges,
  kMigrations,
  kRailFailures,
  kKeepalives,
  kKeyAgreements,
  kRekeys,
  kKeyChanges,
  kPeersUp,
  kPeersParted,
  kPeersFailed,
  kResetsSent,
  kDropMalformed,
  kDropChecksum,
  kDropVersion,
  kDropUnknownConnection,
  kDropDuplicate,
  kDropBeyondWindow,
  kDropBadAck,
  kDropBadCookie,
  kDropStaleHandshake,
  kDropPeerLimit,
  kDropBadPath,
  kDropPiece,
  kDropAuthentication,
  kDropReplay,
  kDropWrongKey,
  kDropHandshakeLimit,
  // Neighbours.
  kLocalPeersUp,
  kLocalFramesSent,
  kLocalFramesReceived,
  kLocalBytesRead,
  kLocalWakeups,
  kDropBadRing,
  // The message engine.
  kMessagesSent,
  kMessagesReceived,
  kMessagesUnexpected,
  kRendezvousSent,
  kActiveMessagesReceived,
  kCallsServed,
  kCallsShed,
  kCallsExpired,
  kCallsAnsweredLate,
  kRemoteWrites,
  kRemoteReads,
  kRemoteAtomics,
  kFramesReordered,
  kNotReadySent,
  kNotReadyReceived,
  kRequestsRejected,
  kDropReorderFull,
  kDropStaleRecord,
  kDropBadRecord,
  kDropNoReceive,
  kEnd,
};

inline constexpr size_t kCountKinds = static_cast<size_t>(Count::kEnd);

struct CountInfo {
  Count count;
  std::string_view name;
  std::string_view meaning;
};

// In the order of the enumeration.
const std::array<CountInfo, kCountKinds>& CountTable();

class Counters {
 public:
  void Add(Count count, uint64_t amount = 1) {
    std::atomic<uint64_t>& value = values_[static_cast<size_t>(count)];  // It has one writer.
#if defined(__x86_64__)
    // No compiler makes one instruction of an atomic load and store, and a small message counts
    // eight times.
    asm("addq %1, %0" : "+m"(value) : "er"(amount));
#else
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
#endif
  }

  uint64_t operator[](Count count) const {
    return values_[static_cast<size_t>(count)].load(std::memory_order_relaxed);
  }

 private:
  std::array<std::atomic<uint64_t>, kCountKinds> values_{};
};

}  // namespace skua::base

#endif  // SKUA_BASE_COUNTERS_H_
