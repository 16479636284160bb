#include "fabric/address/address_table.h"

#include <algorithm>

namespace skua::fabric {

fi_addr_t AddressTable::Insert(Address address) {
  // In this order, a failed allocation leaves at most a spare entry.
  if (free_.empty()) {
    entries_.emplace_back();
    free_.push(entries_.size() - 1);
  }
  const size_t index = free_.top();
  ++numbers_.try_emplace(address, Numbers{.index = index}).first->second.count;
  free_.pop();
  entries_[index] = address;
  return index;
}

bool AddressTable::Remove(fi_addr_t number) {
  const Address address = Find(number);
  if (address.empty()) return false;
  const size_t index = IndexOf(number);
  free_.push(index);
  entries_[index] = {};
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
