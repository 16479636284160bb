#include "sim/packet_store.h"

#include <new>
#include <utility>

#include "base/poison.h"

namespace skua::sim {

PacketStore::~PacketStore() {
  for (FreeList& list : free_) {
    while (list.head != nullptr) {
      base::Unpoison(list.head->data(), list.capacity);
      ::operator delete(std::exchange(list.head, list.head->next));
    }
  }
}

Packet& PacketStore::Take(size_t capacity) {
  Packet*& head = FreeHead(capacity);
  void* memory =
      head != nullptr ? std::exchange(head, head->next) : ::operator new(sizeof(Packet) + capacity);
  Packet& packet = *new (memory) Packet{.capacity = static_cast<uint32_t>(capacity)};
  base::Unpoison(packet.data(), capacity);
  return packet;
}

Packet& PacketStore::Clone(Packet& packet) {
  Packet& copy = Take(packet.capacity);
  copy = packet;
  base::Copy(copy.data(), packet.data(), packet.size);
  return copy;
}

void PacketStore::Release(Packet& packet) {
  base::Poison(packet.data(), packet.capacity);
  packet.next = std::exchange(FreeHead(packet.capacity), &packet);
}

Packet*& PacketStore::FreeHead(size_t capacity) {
  for (FreeList& list : free_) {
    if (list.capacity == capacity) return list.head;
  }
  return free_.emplace_back(FreeList{capacity, nullptr}).head;
}

}  // namespace skua::sim
