// The entries of a named address vector, which the processes of one user share through a file in
// /dev/shm. Each process keeps its own AddressTable in step with that, under its domain's lock.
//
// The kernel's file locks order the writers and count the users, so a process that is killed holds
// nothing. The last one to close removes the file. If that one is killed instead, the next to open
// the name finds that nobody has it, and starts afresh.

#ifndef SKUA_FABRIC_ADDRESS_SHARED_ADDRESSES_H_
#define SKUA_FABRIC_ADDRESS_SHARED_ADDRESSES_H_

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "fabric/address/address_table.h"
#include "fabric/info/names.h"
#include "os/descriptor.h"

namespace skua::fabric {

class SharedAddresses {
 public:
  static constexpr size_t kMostEntries = size_t{1} << 20U;

  // The table outlives it.
  explicit SharedAddresses(AddressTable& table) : table_(table) {}
  SharedAddresses(const SharedAddresses&) = delete;
  SharedAddresses& operator=(const SharedAddresses&) = delete;
  ~SharedAddresses();

  // Zero or a negative error. Without `may_create`, some process must have it open.
  int Open(const std::string& name, bool may_create);

  // The fi_addr_t at each index, to be read only: libfabric's `map_addr`.
  void* numbers() const;

  // Brings the table up to date, and waits for nobody. That is one load if nothing has changed.
  void Refresh();

  // The turn to write, which Insert, Remove and Leave need. Another process may keep it for any
  // time, so it is waited for before the domain's lock is taken.
  void lock();
  void unlock();

  // An address that is there already keeps its number, so that all processes may insert the same
  // list. FI_ADDR_NOTAVAIL if it fails.
  fi_addr_t Insert(const Name& name);
  bool Remove(fi_addr_t number);
  // Before it is destroyed.
  void Leave();

 private:
  // The start of the file. The numbers follow it, and then the slots.
  struct Header {
    uint64_t changes = 0;
    uint64_t rewrites = 0;  // The changes that did not add a slot at the end.
    uint64_t slots = 0;
  };

  struct Slot {
    bool operator==(const Slot&) const = default;

    base::IpHost::Octets octets{};
    uint32_t scope = 0;
    uint32_t port = 0;  // Zero if it is free.
  };

  int Join(bool may_create);

  bool CatchUp();
  bool Publish(size_t index, const Slot& slot);

  AddressTable& table_;
  std::string path_;
  os::Descriptor file_;
  std::mutex turn_;  // To the kernel, our threads are all one holder of the file's lock.
  bool has_turn_ = false;
  std::byte* mapping_ = nullptr;  // The header and the numbers.
  Header seen_;
  std::vector<Slot> slots_;  // What the table has been given.
  size_t first_free_ = 0;    // No earlier slot is free.
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ADDRESS_SHARED_ADDRESSES_H_
