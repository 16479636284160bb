#include "fabric/address/address_table.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace skua::fabric {

AddressTable::~AddressTable() {
  for (const Address address : entries_) base::HostTable::OfProcess().Release(address);
}

fi_addr_t AddressTable::Insert(const base::IpHost& host, uint16_t port) {
  const std::optional<Address> held = base::HostTable::OfProcess().Hold(host, port);
  if (!held) return FI_ADDR_NOTAVAIL;
  const Address address = *held;
  absl::Cleanup undo = [address] { base::HostTable::OfProcess().Release(address); };
  // In this order, a failed allocation leaves at most a spare entry.
  if (free_.empty()) {
    entries_.emplace_back();
    free_.push(entries_.size() - 1);
  }
  const size_t index = free_.top();
  ++numbers_.try_emplace(address, Numbers{.index = index}).first->second.count;
  free_.pop();
  entries_[index] = address;
  std::move(undo).Cancel();
  return index;
}

bool AddressTable::Remove(fi_addr_t number) {
  const Address address = Find(number);
  if (address.empty()) return false;
  const size_t index = IndexOf(number);
  free_.push(index);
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
