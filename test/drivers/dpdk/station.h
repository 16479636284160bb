// A link of the DPDK driver with one port, driven by hand.

#ifndef SKUA_TEST_DRIVERS_DPDK_STATION_H_
#define SKUA_TEST_DRIVERS_DPDK_STATION_H_

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "dpdk/dpdk_driver.h"
#include "dpdk/ethdev_link.h"
#include "drivers/links.h"
#include "drivers/reflector.h"

namespace skua::test {

inline Address Localhost(uint16_t port) { return Address::FromIpv4(0x7f000001, port); }

inline base::IpHost HostOf(const std::string& text) {
  return base::IpHost::Parse(text).value_or(base::IpHost());
}

inline Address Named(const std::string& host, uint16_t port) {
  return base::HostTable::OfProcess().Intern(HostOf(host), port).value_or(Address());
}

inline std::string FreshWire() {
  static int serial = 0;
  return "memif:test" + std::to_string(getpid()) + "-" + std::to_string(serial++);
}

// Calls `done` until it holds, and gives up after a long time.
template <typename Condition>
[[nodiscard]] bool Eventually(const Condition& done) {
  const base::Time deadline = RealTime() + std::chrono::seconds(20);
  while (!done()) {
    if (RealTime() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

inline bool BecomesReadable(int descriptor, int within_ms) {
  pollfd watched{descriptor, POLLIN};
  return poll(&watched, 1, within_ms) == 1;
}

struct Station {
  explicit Station(const std::string& device, uint16_t port = 0) {
    Settle(skua_dpdk_driver()->open(*link::DeviceSpec::Parse(device), owner.environment()), port);
  }

  explicit Station(const std::shared_ptr<dpdk::Device>& device) {
    Settle(dpdk::OpenEthdevLink(device, /*paths=*/1, owner.environment()), 0);
  }

  void Settle(absl::StatusOr<std::unique_ptr<link::Link>> opened, uint16_t port) {
    status = opened.status();
    if (!opened.ok()) return;
    link = *std::move(opened);
    const absl::StatusOr<Address> bound = link->Bind(Address::FromIpv4(0, port));
    status = bound.status();
    address = bound.value_or(Address());
  }

  bool Send(Address to, std::string_view text) const {
    return SendText(*link, RealTime(), address, to, text);
  }
  size_t Poll() { return ReceiveInto(arrived, *link, RealTime(), 32); }
  uint64_t count(base::Count what) const { return owner.counters[what]; }

  // Sends `bytes` to `to` again and again, until a trouble with them is reported: of `kind`, if
  // that is given. `poll_others` keeps the rest of the network going.
  link::Trouble TroubleOf(
      Address to, size_t bytes, const std::function<void()>& poll_others = [] {},
      link::Trouble::Kind kind = link::Trouble::Kind::kNone) {
    link::Trouble trouble;
    base::Time send_at;
    const bool reported = Eventually([&] {
      if (RealTime() >= send_at && Send(to, Pattern(1, bytes))) {
        send_at = RealTime() + std::chrono::milliseconds(50);
      }
      poll_others();
      Poll();
      return link->TakeTroubles({&trouble, 1}) == 1 && trouble.destination == to &&
             trouble.source_port == address.port() &&
             (kind == link::Trouble::Kind::kNone || trouble.kind == kind);
    });
    return reported ? trouble : link::Trouble();
  }

  Owner owner;
  absl::Status status;
  std::unique_ptr<link::Link> link;
  Address address;
  std::vector<Datagram> arrived;
};

// Sends one datagram once, and polls both until it has arrived from the right source.
inline testing::AssertionResult Reaches(Station& from, Station& to) {
  if (!from.status.ok() || !to.status.ok()) {
    return testing::AssertionFailure() << from.status << ", " << to.status;
  }
  to.arrived.clear();
  from.Send(to.address, "greeting");
  if (!Eventually([&] { return from.Poll() + to.Poll() > 0 && !to.arrived.empty(); })) {
    return testing::AssertionFailure() << "nothing arrived";
  }
  const Datagram got = std::exchange(to.arrived, {}).front();
  if (got.payload == "greeting" && got.source == from.address) return testing::AssertionSuccess();
  return testing::AssertionFailure() << got.payload << " from " << got.source.ToString();
}

// The same, once `from` knows its way, with the clock of `to` stopped. It then does no chores, and
// so looks at no queue but its own.
inline bool ReachesOwnQueue(Station& from, Station& to) {
  const base::Time now = RealTime() + std::chrono::milliseconds(1);
  while (ReceiveInto(to.arrived, *to.link, now, 32) != 0) continue;
  from.Send(to.address, "direct");
  return Eventually([&] { return from.Poll(), ReceiveInto(to.arrived, *to.link, now, 32) != 0; }) &&
         std::exchange(to.arrived, {}).back().payload == "direct";
}

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_DPDK_STATION_H_
