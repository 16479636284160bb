// The numbering of an address vector, both ways. Used under the domain's lock.
//
// Operations name their peer by address, so removing an entry changes nothing that is under way.
// The IPv6 host of each entry is held in the HostTable.

#ifndef SKUA_FABRIC_ADDRESS_ADDRESS_TABLE_H_
#define SKUA_FABRIC_ADDRESS_ADDRESS_TABLE_H_

#include <rdma/fabric.h>
#include <skua/address.h>

#include <queue>
#include <vector>

#include "base/hash_table.h"
#include "base/host_table.h"
#include "base/ip_host.h"

namespace skua::fabric {

class AddressTable {
 public:
  // The top `context_bits` of an fi_addr_t choose a receive context.
  explicit AddressTable(unsigned context_bits) : context_bits_(context_bits) {}
  AddressTable(const AddressTable&) = delete;
  AddressTable& operator=(const AddressTable&) = delete;
  ~AddressTable();

  // Empty if there is no such entry.
  Address Find(fi_addr_t number) const {
    const size_t index = IndexOf(number);
    return index < entries_.size() ? entries_[index] : Address();
  }

  // Whether it is the number of an entry, with no context; and that entry, which may be empty.
  bool IsPlain(fi_addr_t number) const { return number < entries_.size(); }
  Address At(fi_addr_t number) const { return entries_[number]; }

  uint32_t ContextOf(fi_addr_t number) const {
    return static_cast<uint32_t>((number >> 1U) >> (63 - context_bits_));
  }

  // FI_ADDR_NOTAVAIL if there is none. A peer has one number, whichever of our hosts it called.
  fi_addr_t NumberOf(Address address) const {
    const auto found = numbers_.find(base::WithAlias(address, 0));
    return found == numbers_.end() ? FI_ADDR_NOTAVAIL : found->second.index;
  }

  // Takes the lowest free number, also for an address that already has one.
  // FI_ADDR_NOTAVAIL if the HostTable refuses the host.
  fi_addr_t Insert(const base::IpHost& host, uint16_t port);
  bool Remove(fi_addr_t number);

 private:
  struct Numbers {
    size_t index = 0;
    size_t count = 0;
  };

  size_t IndexOf(fi_addr_t number) const { return number & (UINT64_MAX >> context_bits_); }

  const unsigned context_bits_;
  std::vector<Address> entries_;
  base::HashMap<Address, Numbers> numbers_;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> free_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ADDRESS_ADDRESS_TABLE_H_
