#include "fabric/address/address_table.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace skua::fabric {

AddressTable::~AddressTable() {
  for (const Address address : entries_) base::HostTable::OfProcess().Release(address);
}

fi_addr_t AddressTable::Insert(const base::IpHost& host, uint16_t port) {
  const size_t index = free_.empty() ? entries_.size() : *free_.begin();
  return InsertAt(index, host, port) ? index : FI_ADDR_NOTAVAIL;
}

bool AddressTable::InsertAt(size_t index, const base::IpHost& host, uint16_t port) {
  const std::optional<Address> held = base::HostTable::OfProcess().Hold(host, port);
  if (!held) return false;
  const Address address = *held;
  absl::Cleanup undo = [address] { base::HostTable::OfProcess().Release(address); };
  // In this order, a failed allocation leaves at most spare entries.
  while (entries_.size() <= index) {
    free_.insert(entries_.size());
    entries_.emplace_back();
  }
  ++numbers_.try_emplace(address, Numbers{.index = index}).first->second.count;
  free_.erase(index);
  entries_[index] = address;
  std::move(undo).Cancel();
  return true;
}

bool AddressTable::SetId(fi_addr_t number, fi_addr_t id) {
  if (Find(number).empty()) return false;
  const size_t index = IndexOf(number);
  if (ids_.size() <= index) ids_.resize(index + 1);
  ids_[index] = id;
  return true;
}

bool AddressTable::Remove(fi_addr_t number) {
  const Address address = Find(number);
  if (address.empty()) return false;
  const size_t index = IndexOf(number);
  free_.insert(index);
  if (index < ids_.size()) ids_[index].reset();
  entries_[index] = {};
  base::HostTable::OfProcess().Release(address);
  const auto found = numbers_.find(address);
  Numbers& numbers = found->second;
  if (--numbers.count == 0) {
    numbers_.erase(found);
  } else if (numbers.index == index) {
    numbers.index = static_cast<size_t>(std::ranges::find(entries_, address) - entries_.begin());
  }
  return true;
}

}  // namespace skua::fabric
