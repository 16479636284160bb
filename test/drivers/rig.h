// What the contract suite runs on: a device under test, and a Reflector that it can reach.
//
// With no setting, the suite runs on sim, udp and fault. To run it on any other device:
//
//   SKUA_TEST_NEAR=xdp:a SKUA_TEST_FAR=xdp:b SKUA_TEST_FAR_PREFIX='ip netns exec b' contract_test
//
// SKUA_TEST_FAR defaults to SKUA_TEST_NEAR. If SKUA_TEST_FAR_PREFIX is set, even to nothing, the
// far end is the program link-reflector, run by the shell behind that prefix. Otherwise it is a
// link in the same process. The far end stays up throughout; each test opens the near end anew.
//
// A device opts in to the checks of IPv6 and of wildcards by listing hosts, with spaces between:
//
//   SKUA_TEST_NEAR_HOSTS='10.0.0.11 fd00::1' SKUA_TEST_FAR_HOSTS='10.0.0.12 fd00::2'
//
// Each list has the further hosts, of either family, on which that end's wildcard ports listen.
// SKUA_TEST_TROUBLES=1 says that the near end reports a far port on which nothing listens.

#ifndef SKUA_TEST_DRIVERS_RIG_H_
#define SKUA_TEST_DRIVERS_RIG_H_

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "link/link.h"

namespace skua::test {

struct FarEnd {
  std::array<Address, 2> addresses;
  size_t max_datagram_bytes = 0;
};

class Rig {
 public:
  virtual ~Rig() = default;

  // Called once, first.
  virtual absl::StatusOr<FarEnd> StartFarEnd() = 0;

  // A second call while the first link lives gives a further link on the same device.
  virtual absl::StatusOr<std::unique_ptr<link::Link>> OpenNearEnd(const link::Environment&) = 0;

  virtual base::Time Now() = 0;

  // Lets the far end work, and up to `limit` pass. True if `descriptor` is readable.
  virtual bool Wait(int descriptor, base::Duration limit) = 0;
};

struct RigFactory {
  std::string name;
  std::function<std::unique_ptr<Rig>()> make;
  std::vector<std::string> near_hosts;
  std::vector<std::string> far_hosts;
  bool reports_troubles = false;
};

std::vector<RigFactory> SelectedRigs();

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_RIG_H_
