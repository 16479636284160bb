// The numbering of an address vector, both ways. Used under the domain's lock.
//
// Operations name their peer by address, so removing an entry changes nothing that is under way.
// The IPv6 host of each entry is held in the HostTable.

#ifndef SKUA_FABRIC_ADDRESS_ADDRESS_TABLE_H_
#define SKUA_FABRIC_ADDRESS_ADDRESS_TABLE_H_

#include <rdma/fabric.h>
#include <skua/address.h>

#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "base/host_table.h"
#include "base/ip_host.h"

namespace skua::fabric {

class AddressTable {
 public:
  // The top `context_bits` of an fi_addr_t choose a receive context.
  // With `needs_ids`, a completion names no source until its entry has been given an id.
  AddressTable(unsigned context_bits, bool needs_ids)
      : context_bits_(context_bits), needs_ids_(needs_ids) {}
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

  // What a completion says of a sender: the program's id for it, or else its number.
  fi_addr_t IdOf(Address address) const {
    const fi_addr_t number = NumberOf(address);
    if (number < ids_.size() && ids_[number]) return *ids_[number];
    return needs_ids_ ? FI_ADDR_NOTAVAIL : number;
  }

  // False if there is no such entry. The id goes when the entry does.
  bool SetId(fi_addr_t number, fi_addr_t id);

  // A table that follows one of other processes is as old as its last Refresh.
  void Follow(std::function<void()> refresh) { refresh_ = std::move(refresh); }
  bool is_shared() const { return refresh_ != nullptr; }
  void Refresh() const {
    if (is_shared()) refresh_();
  }

  // Takes the lowest free number, also for an address that already has one.
  // FI_ADDR_NOTAVAIL if the HostTable refuses the host.
  fi_addr_t Insert(const base::IpHost& host, uint16_t port);
  bool Remove(fi_addr_t number);

  // The same as Insert, at an index that is free.
  bool InsertAt(size_t index, const base::IpHost& host, uint16_t port);

  size_t IndexOf(fi_addr_t number) const { return number & (UINT64_MAX >> context_bits_); }

 private:
  struct Numbers {
    size_t index = 0;
    size_t count = 0;
  };

  const unsigned context_bits_;
  const bool needs_ids_;
  std::vector<Address> entries_;
  base::HashMap<Address, Numbers> numbers_;
  std::set<size_t> free_;
  std::vector<std::optional<fi_addr_t>> ids_;  // As far as the last entry that has had one.
  std::function<void()> refresh_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ADDRESS_ADDRESS_TABLE_H_
