// Memory for payloads.

#ifndef SKUA_APPS_PERF_MEMORY_H_
#define SKUA_APPS_PERF_MEMORY_H_

#include <cstring>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "perf/protocol.h"

namespace skua::perf {

// Zeroed pages that cost nothing until they are touched.
class Mapping {
 public:
  static absl::StatusOr<Mapping> Make(size_t bytes);

  Mapping() : start_(nullptr, Unmap{0}) {}
  std::span<std::byte> bytes() const { return {start_.get(), start_.get_deleter().size}; }

 private:
  struct Unmap {
    void operator()(std::byte* start) const;
    size_t size;
  };

  std::unique_ptr<std::byte, Unmap> start_;
};

// Every payload is a slice of one pseudo-random string, which both sides can make. The slice starts
// at a place that follows from the message's number, so a stale or misplaced payload is caught.
// Since the string never changes, sending needs no buffer of its own and no fill.
class Pattern {
 public:
  static constexpr size_t kStarts = 251;
  static constexpr size_t kStartStep = 64;

  static size_t Start(uint32_t sequence) { return sequence % kStarts * kStartStep; }

  // The length of the string that holds every payload of `largest_bytes`.
  static size_t Extent(size_t largest_bytes) { return kStarts * kStartStep + largest_bytes; }

  // The string for payloads of up to that size, which is at most kLargestBytes. It is shared by
  // all threads, and lives as long as the process.
  static Bytes Prepare(size_t largest_bytes);

  Pattern() = default;
  explicit Pattern(size_t largest_bytes) : string_(Prepare(largest_bytes)) {}

  bool Covers(size_t size) const { return Extent(size) <= string_.size(); }
  Bytes Payload(uint32_t sequence, size_t size) const {
    return string_.subspan(Start(sequence), size);
  }
  bool Matches(uint32_t sequence, Bytes payload) const {
    return payload.empty() ||
           std::memcmp(payload.data(), &string_[Start(sequence)], payload.size()) == 0;
  }

 private:
  Bytes string_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_MEMORY_H_
