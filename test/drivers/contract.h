// The fixture of the contract suite: a near link with one port, already in touch with the far end.
//
// A link may repeat and reorder, so results are compared as sets. It may also lose, but a healthy
// one that is kept within its stated capacity has no reason to, and the suite counts that a fault.

#ifndef SKUA_TEST_DRIVERS_CONTRACT_H_
#define SKUA_TEST_DRIVERS_CONTRACT_H_

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "drivers/links.h"
#include "drivers/rig.h"

namespace skua::test {

class Contract : public testing::TestWithParam<RigFactory> {
 protected:
  struct Probe {
    std::string payload;
    Address from;
    Address to;
    size_t tail_bytes = 0;  // How much of the payload goes as the tail.
    bool ecn_capable = true;
    Address source_host;
  };

  static void TearDownTestSuite();
  void SetUp() override;

  static Rig& rig();
  static Address far(size_t index = 0);

  // The largest datagram that both ends carry.
  size_t largest(Address to = {}) const;

  // A probe to the far end whose payload differs from all others, if it is long enough to.
  Probe NewProbe(size_t size, size_t tail_bytes = 0);

  // Polls until `done`, and gives up after a long time.
  [[nodiscard]] bool PollUntil(const std::function<bool()>& done);

  // Sends in bursts as long as the link allows, and overwrites each tail right after its Send.
  void Send(const std::vector<Probe>& probes);

  // Expects each payload back at its `from`, with its `to` as the source, and nothing else.
  void ExpectEchoes(const std::vector<Probe>& probes);

  void Exchange(const std::vector<Probe>& probes) {
    Send(probes);
    ExpectEchoes(probes);
  }

  // Repeats a greeting until it is answered, as a link may take a while to come up.
  void Greet(link::Link& link, Address from, Address to = far(), Address source_host = {});

  Owner owner_;
  Owner sibling_owner_;
  std::unique_ptr<link::Link> link_;
  std::unique_ptr<link::Link> sibling_;  // A further link on the device, polled if open.
  Address home_;
  std::vector<Datagram> arrived_;
  size_t receive_limit_ = link::kMaxBurst;

 private:
  void Poll();

  std::set<std::string> earlier_;  // Payloads of which a late duplicate is no fault.
};

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_CONTRACT_H_
