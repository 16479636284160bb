// Small helpers for tests that drive a link by hand.

#ifndef SKUA_TEST_DRIVERS_LINKS_H_
#define SKUA_TEST_DRIVERS_LINKS_H_

#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "link/link.h"

namespace skua::test {

// Stands in for the worker that owns a link.
struct Owner {
  link::Environment environment() { return {counters, log, hosts}; }

  base::Counters counters;
  base::HostCache hosts;
  std::string logged;
  LogHook log = [this](LogLevel, std::string_view text) { logged.append(text).append("\n"); };
};

struct Datagram {
  std::string payload;
  Address source;
  uint16_t port = 0;
  bool congestion_mark = false;
  Address host;
};

inline base::Bytes AsBytes(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string AsText(base::Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::string Pattern(uint64_t seed, size_t size) {
  base::Random random(seed);
  std::string text(size, '\0');
  for (char& byte : text) byte = static_cast<char>(random.Next());
  return text;
}

// "192.0.2.1" or "fd00::1", entered in the process's table.
inline Address At(std::string_view host, uint16_t port = 0) {
  const std::optional<base::IpHost> parsed = base::IpHost::Parse(host);
  EXPECT_TRUE(parsed) << host;
  return base::HostTable::OfProcess()
      .Intern(parsed.value_or(base::IpHost()), port)
      .value_or(Address());
}

inline Address MustBind(link::Link& link, Address wanted = {}) {
  const absl::StatusOr<Address> bound = link.Bind(wanted);
  EXPECT_TRUE(bound.ok()) << bound.status();
  return bound.value_or(Address());
}

// False if the link has no buffer.
inline bool SendText(link::Link& link, base::Time now, Address from, Address to,
                     std::string_view text, link::Mark mark = {}, Address source_host = {}) {
  link::Outgoing frame{.destination = to,
                       .source_port = from.port(),
                       .ecn_capable = true,
                       .tail = AsBytes(text),
                       .mark = mark,
                       .source_host = source_host};
  if (link.Allocate({&frame.buffer, 1}) == 0) return false;
  link.Send(now, {&frame, 1});
  return true;
}

// Appends one burst of at most `limit` to `datagrams`, and returns its length.
inline size_t ReceiveInto(std::vector<Datagram>& datagrams, link::Link& link, base::Time now,
                          size_t limit = link::kMaxBurst) {
  std::array<link::Incoming, link::kMaxBurst> frames;
  const size_t count = link.Receive(now, std::span(frames).first(limit));
  EXPECT_LE(count, limit);
  for (const link::Incoming& frame : std::span(frames).first(count)) {
    datagrams.push_back(
        {AsText(frame.payload), frame.source, frame.port, frame.congestion_mark, frame.host});
  }
  return count;
}

inline testing::AssertionResult FailsWith(const absl::Status& status, std::string_view words) {
  if (std::string(status.message()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "\"" << words << "\" is not in: " << status;
}

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_LINKS_H_
