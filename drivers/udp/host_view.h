// What a link knows of this host's interfaces and routes: those of one interface, if it is named.
//
// The kernel is asked again only after it has announced a change, so an endpoint opens cheaply and
// yet never publishes a stale address.

#ifndef SKUA_UDP_HOST_VIEW_H_
#define SKUA_UDP_HOST_VIEW_H_

#include <skua/log.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"
#include "os/network_watch.h"
#include "os/routes.h"

namespace skua::udp {

class HostView {
 public:
  // `name` is an interface, a label or empty. Logs the choice of address.
  static absl::StatusOr<HostView> Open(std::string name, const LogHook& log);

  bool is_named() const { return !name_.empty(); }

  // Readable when Refresh has work. Negative if there is no telling.
  int descriptor() const { return watch_ ? watch_->descriptor() : -1; }

  // Returns whether anything was read anew.
  absl::StatusOr<bool> Refresh();
  void Doubt() { stale_ = true; }

  // The rest is as of the last Refresh.

  // With `ipv6`, an address of that family if there is any.
  absl::StatusOr<os::AddressChoice> Preferred(bool ipv6);

  // Those that can be bound.
  const std::vector<os::OwnAddress>& addresses() const { return addresses_; }
  bool Owns(const base::IpHost& host) const;
  absl::Status CheckOwns(const base::IpHost& host) const;

  // For a named interface.
  bool is_down() const { return down_; }

  // The interface to other hosts with the largest MTU, if that is above the one of `choice`.
  const os::Interface* FindWiderThan(const os::AddressChoice& choice) const;

 private:
  HostView(std::string name, const LogHook& log) : name_(std::move(name)), log_(&log) {}

  void Tell(const os::AddressChoice& choice) const;

  std::string name_;
  const LogHook* log_;
  std::optional<os::NetworkWatch> watch_;
  bool stale_ = true;
  bool down_ = false;
  uint32_t index_ = 0;  // Of the named interface, while it exists.
  std::vector<os::Interface> interfaces_;
  std::vector<os::OwnAddress> addresses_;
  std::array<std::optional<os::AddressChoice>, 2> choices_;  // Of any family, and of IPv6.
  std::optional<os::AddressChoice> last_choice_;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_HOST_VIEW_H_
