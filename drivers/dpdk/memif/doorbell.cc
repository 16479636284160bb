#include "dpdk/memif/doorbell.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace skua::dpdk {
namespace {

constexpr size_t kRingFlagsOffset = 4;
constexpr uint16_t kRingInterruptMasked = 1;

}  // namespace

std::unique_ptr<Doorbell> Doorbell::Create(const Descriptor& region, uint32_t ring_offset,
                                           Descriptor event) {
  // Lets the peer's Arm fence our threads.
  [[maybe_unused]] static const int64_t once =
      syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);

  const size_t bytes = ring_offset + kRingFlagsOffset + sizeof(uint16_t);
  struct stat file {};
  if (fstat(region.get(), &file) != 0 || std::cmp_less(file.st_size, bytes)) return nullptr;
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, region.get(), 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::unique_ptr<Doorbell> doorbell(new Doorbell);
  doorbell->mapping_ = mapping;
  doorbell->mapped_bytes_ = bytes;
  doorbell->flags_ = static_cast<uint16_t*>(mapping) + bytes / sizeof(uint16_t) - 1;
  doorbell->event_ = std::move(event);
  return doorbell;
}

Doorbell::~Doorbell() { munmap(mapping_, mapped_bytes_); }

bool Doorbell::Arm() {
  std::atomic_ref(*flags_).store(0);
  // The peer publishes its frames and then reads the flag, with no fence between. Supply one.
  return syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0;
}

void Doorbell::Disarm() {
  std::atomic_ref(*flags_).store(kRingInterruptMasked, std::memory_order_relaxed);
}

}  // namespace skua::dpdk
