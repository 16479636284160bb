// The fixture of the udp driver's own tests: a link with one wildcard port.

#ifndef SKUA_TEST_DRIVERS_UDP_FIXTURE_H_
#define SKUA_TEST_DRIVERS_UDP_FIXTURE_H_

#include <gtest/gtest.h>

#include <memory>
#include <thread>
#include <vector>

#include "drivers/links.h"
#include "drivers/reflector.h"
#include "namespaces.h"
#include "worker/driver_table.h"

namespace skua::test {

inline std::vector<Datagram> AwaitOn(link::Link& link, size_t count) {
  std::vector<Datagram> arrived;
  for (const base::Time deadline = RealTime() + std::chrono::seconds(20);
       arrived.size() < count && RealTime() < deadline;) {
    if (ReceiveInto(arrived, link, RealTime()) == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  return arrived;
}

class Udp : public testing::Test {
 protected:
  absl::Status Open(std::string_view device) {
    auto opened = worker::OpenLink(device, owner_.environment());
    if (!opened.ok()) return opened.status();
    link_ = *std::move(opened);
    home_ = MustBind(*link_);
    return absl::OkStatus();
  }

  std::vector<Datagram> Await(size_t count) { return AwaitOn(*link_, count); }

  Owner owner_;
  std::unique_ptr<link::Link> link_;
  Address home_;
};

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_UDP_FIXTURE_H_
