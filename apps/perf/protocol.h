// What a generator and a responder say to each other, over any transport.
//
// Every message has a 64-bit header, which travels as its tag, so a payload is all payload. A
// generator opens a session for each of its flows, sends numbered data on it, and says goodbye.
// The responder answers each message with an echo, or each poll's worth with one acknowledgement.
// A call has no tag, so its header comes before its payload, and each has an answer of its own.

#ifndef SKUA_APPS_PERF_PROTOCOL_H_
#define SKUA_APPS_PERF_PROTOCOL_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace skua::perf {

using Clock = std::chrono::steady_clock;
using Bytes = std::span<const std::byte>;

inline Bytes AsBytes(const std::string& text) { return std::as_bytes(std::span(text)); }

inline constexpr uint64_t kProtocolVersion = 1;

// A responder's refusal of a hello that it cannot read.
inline constexpr std::string_view kOtherVersion = "it runs another version of skua-perf";

// Messages up to the first size meet many small receives; longer ones, a few large.
inline constexpr size_t kSmallBytes = 8192;
inline constexpr size_t kLargestBytes = size_t{64} << 20U;

enum class Traffic : uint8_t { kTagged, kActive, kWrite, kRead, kDatagram, kCall, kPackets = 64 };
inline constexpr std::array kTrafficNames = {"tagged", "am", "write", "read", "datagram", "call"};

constexpr bool IsRma(Traffic traffic) {
  return traffic == Traffic::kWrite || traffic == Traffic::kRead;
}

enum class Kind : uint8_t {
  // To a responder. `channel` is its session; in a hello, the generator's flow.
  kHello,
  kData,
  kGather,
  kGoodbye,
  // To a generator. `channel` is its flow.
  kWelcome,
  kRefusal,
  kEcho,
  kAcknowledgement,  // `sequence` is the count of messages received.
  kCorrupt,
  kGathered,
  kFarewell,
  // Of a session with kPackets: two to a responder, and its answer to either.
  kStartTrial,
  kStopTrial,
  kTrialAnswer,
};

struct Header {
  static constexpr uint32_t kChannels = 1U << 24U;
  static constexpr uint64_t kLargeBit = uint64_t{1} << 60U;

  static Header FromTag(uint64_t tag) {
    return {static_cast<Kind>((tag >> 56U) & 0xfU), static_cast<uint32_t>(tag >> 32U) % kChannels,
            static_cast<uint32_t>(tag)};
  }
  uint64_t ToTag(size_t payload_bytes) const {
    return (payload_bytes > kSmallBytes ? kLargeBit : 0) | static_cast<uint64_t>(kind) << 56U |
           uint64_t{channel} << 32U | sequence;
  }
  bool is_answer() const {
    return kind >= Kind::kWelcome && kind != Kind::kStartTrial && kind != Kind::kStopTrial;
  }

  Kind kind = Kind::kData;
  uint32_t channel = 0;
  uint32_t sequence = 0;
};

// The payload of a control message is a row of 64-bit numbers and counted strings.
class Writer {
 public:
  Writer& Number(uint64_t number);
  Writer& Text(std::string_view text);
  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Past the end it gives zeros and empty strings, and is no longer ok.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}
  explicit Reader(Bytes bytes)
      : bytes_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {}

  uint64_t Number();
  std::string Text() { return std::string(Next(Number())); }
  bool ok() const { return ok_; }
  bool at_end() const { return bytes_.empty(); }

 private:
  std::string_view Next(size_t count);

  std::string_view bytes_;
  bool ok_ = true;
};

struct Hello {
  std::string Encode() const;
  bool Decode(Bytes payload);

  Traffic traffic = Traffic::kTagged;
  bool echo = false;
  bool verify = false;
  uint64_t largest_bytes = 0;  // Of any message on the session.
  uint64_t region_bytes = 0;
  uint64_t lifetime_s = 0;  // After this, a session that has not said goodbye is dropped.
  std::string name;
  std::string datagram_name;
};

// For a session that may be silent for that long.
inline uint64_t SessionLifetimeSeconds(std::chrono::nanoseconds silence) {
  return 60 + std::chrono::ceil<std::chrono::seconds>(silence).count();
}

struct Welcome {
  std::string Encode() const;
  bool Decode(Bytes payload);

  uint32_t session = 0;
  uint64_t region_key = 0;
  uint64_t region_address = 0;
  std::string datagram_name;
  std::string seen_as;  // The name that the hello came from, if known. The first release has none.
};

// One member's part in an exchange among all members of a job. The answer holds every part.
struct Gather {
  std::string Encode() const;
  bool Decode(Bytes payload);

  std::string meeting;  // Names the job and the round.
  uint64_t member = 0;
  uint64_t members = 0;
  std::string part;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PROTOCOL_H_
