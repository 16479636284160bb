// What each type of endpoint offers, and how that is fitted to an application's hints.

#ifndef SKUA_FABRIC_INFO_ATTRIBUTES_H_
#define SKUA_FABRIC_INFO_ATTRIBUTES_H_

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "fabric/new_names.h"
#include "fabric/old_names.h"

namespace skua::fabric {

inline constexpr size_t kMaxContexts = 256;  // Of each kind, in one scalable endpoint.
inline constexpr size_t kDatagramPrefixBytes = 8;
inline constexpr size_t kDefaultReceiveSize = 1024;

inline constexpr uint32_t kProtocolReliable = kProviderSpecific | 1U;
inline constexpr uint32_t kProtocolDatagramWithData = kProviderSpecific | 2U;

// "SKUA": kProtocolReliable again, for a hint that must be a positive int, as Mercury's must.
inline constexpr uint32_t kProtocolReliableAlias = 0x534b'5541;

// Hints with every part present. It borrows their strings and addresses.
struct Hints {
  Hints(uint32_t api_version, const fi_info* hints);

  uint32_t version;
  fi_info info{};
  fi_tx_attr transmit{};
  fi_rx_attr receive{};
  fi_ep_attr endpoint{};
  fi_domain_attr domain{};
  fi_fabric_attr fabric{};
  DomainTail domain_tail{};        // As much of it as the version has.
  std::optional<int> region_mode;  // That of the open domain which they name.
};

// Adds the directions that libfabric implies when none is named.
uint64_t WithImpliedCapabilities(uint64_t capabilities);

// Fills all of `offer` but its names, keys, addresses and their format. Returns null, or the hint
// that cannot be met.
const char* Negotiate(const Hints& hints, fi_ep_type type, size_t datagram_bytes, fi_info& offer);

// For attributes that a program has changed since fi_getinfo. Zero, or else the error to return,
// with the attribute named to the user. Programs also change `caps` and `mr_mode`, and may.
int CheckAttributes(const fi_tx_attr& transmit, const fi_rx_attr& receive);
int CheckAttributes(const Hints& description);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_ATTRIBUTES_H_
