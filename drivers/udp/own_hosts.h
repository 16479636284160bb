// The IPv6 hosts at which a link's wildcard sockets have been asked lately.
//
// They are held in the table, and kept out of the worker's cache. There, one could take the slot of
// the stranger who asked, every time, and that stranger could never be answered.

#ifndef SKUA_UDP_OWN_HOSTS_H_
#define SKUA_UDP_OWN_HOSTS_H_

#include <skua/address.h>

#include <array>
#include <optional>

#include "base/host_table.h"
#include "base/ip_host.h"

namespace skua::udp {

class OwnHosts {
 public:
  explicit OwnHosts(base::HostTable& table) : table_(table) {}
  OwnHosts(const OwnHosts&) = delete;
  OwnHosts& operator=(const OwnHosts&) = delete;
  ~OwnHosts() {
    for (const Slot& slot : slots_) table_.Release(slot.name);
  }

  // For a host of either family. Empty if the table has no place for it.
  Address Name(const base::IpHost& host) {
    if (!host.is_ipv6()) return Address::FromIpv4(host.ipv4(), 0);
    if (host == last_->host) return last_->name;
    const Address name = table_.NameIpv6(host, 0);
    Slot& slot = SlotOf(name);
    if (slot.name != name && !Fill(slot, host)) return {};
    last_ = &slot;
    return name;
  }

  // Null if the host is not known; otherwise valid until the next call.
  const base::IpHost* FindIpv6(Address name) {
    Slot& slot = SlotOf(name);
    if (slot.name == name) return &slot.host;
    const std::optional<base::IpHost> host = table_.Find(name);
    return host && Fill(slot, *host) ? &slot.host : nullptr;
  }

 private:
  struct Slot {
    Address name;
    base::IpHost host;
  };

  Slot& SlotOf(Address name) { return slots_[(name.key() >> 16U) % slots_.size()]; }

  bool Fill(Slot& slot, const base::IpHost& host) {
    const std::optional<Address> name = table_.Hold(host, 0);
    if (!name) return false;
    table_.Release(slot.name);
    slot = {*name, host};
    return true;
  }

  base::HostTable& table_;
  std::array<Slot, 256> slots_{};
  const Slot* last_ = slots_.data();
};

}  // namespace skua::udp

#endif  // SKUA_UDP_OWN_HOSTS_H_
