// The memory of simulated frames. One store serves a whole network, so an idle link holds none,
// and a frame travels from the sender's buffer to the receiver without a copy.

#ifndef SKUA_SIM_PACKET_STORE_H_
#define SKUA_SIM_PACKET_STORE_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/bytes.h"

namespace skua::sim {

// The payload lies right behind this header.
struct Packet {
  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
  base::MutableBytes payload() { return {data(), size}; }

  Packet* next = nullptr;
  Address source;
  Address destination;
  uint32_t from = 0;  // These two are machines, which may have several addresses.
  uint32_t to = 0;
  uint32_t capacity = 0;
  uint32_t size = 0;
  uint8_t dscp = 0;
  bool ecn_capable = false;
  bool congestion_mark = false;
};

// Every packet is released before the store is destroyed.
class PacketStore {
 public:
  PacketStore() = default;
  PacketStore(const PacketStore&) = delete;
  PacketStore& operator=(const PacketStore&) = delete;
  ~PacketStore();

  Packet& Take(size_t capacity);
  Packet& Clone(Packet& packet);
  void Release(Packet& packet);

 private:
  struct FreeList {
    size_t capacity;
    Packet* head;
  };

  Packet*& FreeHead(size_t capacity);

  std::vector<FreeList> free_;
};

}  // namespace skua::sim

#endif  // SKUA_SIM_PACKET_STORE_H_
