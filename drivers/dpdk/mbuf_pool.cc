#include "dpdk/mbuf_pool.h"

#include <rte_errno.h>
#include <rte_mempool.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"

namespace skua::dpdk {
namespace {

constexpr char kStackHandler[] = "skua_stack";

std::string NewPoolName() {
  static std::atomic<unsigned> serial = 0;
  return absl::StrCat("skua", serial++);
}

absl::Status NoRoomForPool(const MbufPool::Options& options, size_t room_bytes, int error) {
  return DpdkError(
      absl::StrCat("allocate ", (options.buffers * room_bytes >> 20U) + 1, " MiB of packet buffers",
                   options.dma_socket ? " in hugepages" : ""),
      error);
}

}  // namespace

// Drivers mostly take and give one buffer at a time.
template <bool kPlain>
bool MbufPool::RegisterHandler() {
  rte_mempool_ops handler{};
  std::copy_n(kStackHandler, sizeof kStackHandler, handler.name);
  handler.alloc = [](rte_mempool* /*pool*/) { return 0; };
  handler.enqueue = [](rte_mempool* pool, void* const* objects, unsigned count) {
    auto& self = *static_cast<MbufPool*>(pool->pool_config);
    if (count == 1) [[likely]] {
      self.Push<kPlain>(static_cast<rte_mbuf*>(*objects));
      return 0;
    }
    for (unsigned i = 0; i < count; ++i) self.Push<kPlain>(static_cast<rte_mbuf*>(objects[i]));
    return 0;
  };
  handler.dequeue = [](rte_mempool* pool, void** objects, unsigned count) {
    auto& self = *static_cast<MbufPool*>(pool->pool_config);
    if (count == 1 && self.free_count() != 0) [[likely]] {
      *objects = self.Pop<kPlain>();
      return 0;
    }
    if (count > self.free_count()) return -ENOBUFS;
    for (unsigned i = 0; i < count; ++i) objects[i] = self.Pop<kPlain>();
    return 0;
  };
  handler.get_count = [](const rte_mempool* pool) {
    return static_cast<unsigned>(static_cast<const MbufPool*>(pool->pool_config)->free_count());
  };
  return rte_mempool_register_ops(&handler) >= 0;
}

absl::StatusOr<std::unique_ptr<MbufPool>> MbufPool::Create(const Options& options) {
  if (options.locked) return CreateLocked(options);
  static const bool registered =
      base::memcheck::kRunning ? RegisterHandler<false>() : RegisterHandler<true>();
  if (!registered) return DpdkError("register a mempool handler", ENOSPC);

  std::unique_ptr<MbufPool> self(new MbufPool);
  self->free_.resize(options.buffers);
  self->top_ = self->free_.data();
  self->room_bytes_ =
      RTE_PKTMBUF_HEADROOM +
      (options.page_each ? kPageFrameBytes : RTE_CACHE_LINE_ROUNDUP(options.frame_bytes));
  unsigned flags = options.dma_socket ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  if (options.page_each) flags |= RTE_MEMPOOL_F_NO_SPREAD;
  self->pool_ = rte_mempool_create_empty(NewPoolName().c_str(), options.buffers,
                                         sizeof(rte_mbuf) + self->room_bytes_,
                                         /*cache_size=*/0, sizeof(rte_pktmbuf_pool_private),
                                         options.dma_socket.value_or(SOCKET_ID_ANY), flags);
  const int result = self->pool_ == nullptr ? -rte_errno : self->Populate(options);
  if (result < 0) return NoRoomForPool(options, self->room_bytes_, result);
  rte_mempool_obj_iter(self->pool_, rte_pktmbuf_init, nullptr);
  return self;
}

absl::StatusOr<std::unique_ptr<MbufPool>> MbufPool::CreateLocked(const Options& options) {
  const size_t room_bytes = RTE_PKTMBUF_HEADROOM + options.frame_bytes;
  rte_mempool* pool = rte_pktmbuf_pool_create(
      NewPoolName().c_str(), options.buffers, /*cache_size=*/0,
      /*priv_size=*/0, room_bytes, options.dma_socket.value_or(SOCKET_ID_ANY));
  if (pool == nullptr) return NoRoomForPool(options, room_bytes, rte_errno);
  std::unique_ptr<MbufPool> self = Borrow(pool);
  self->frees_borrowed_ = true;
  return self;
}

int MbufPool::Populate(const Options& options) {
  if (const int result = rte_mempool_set_ops_byname(pool_, kStackHandler, this); result < 0) {
    return result;
  }
  rte_pktmbuf_pool_init(pool_, nullptr);
  if (options.dma_socket) return rte_mempool_populate_default(pool_);

  const size_t stride = size_t{pool_->header_size} + pool_->elt_size + pool_->trailer_size;
  const size_t bytes = RTE_ALIGN_CEIL((options.buffers + 1) * stride, size_t{RTE_PGSIZE_2M});
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return -errno;
  mapping_ = {static_cast<std::byte*>(memory), bytes};
  madvise(memory, bytes, MADV_HUGEPAGE);
  return rte_mempool_populate_iova(pool_, static_cast<char*>(memory), RTE_BAD_IOVA, bytes, nullptr,
                                   nullptr);
}

std::unique_ptr<MbufPool> MbufPool::Borrow(rte_mempool* pool) {
  std::unique_ptr<MbufPool> self(new MbufPool);
  self->borrowed_ = true;
  self->pool_ = pool;
  return self;
}

void MbufPool::LendToDriver(bool lent) {
  // More than the backlog of a queue that is down, and a burst.
  constexpr size_t kSetAside = 3 * link::kMaxBurst;
  if (borrowed_ || std::exchange(lent_, lent) == lent) return;
  if (lent) {
    set_aside_.reserve(free_.size());
    while (set_aside_.size() < kSetAside && free_count() > 0) set_aside_.push_back(Pop());
    return;
  }
  for (rte_mbuf* mbuf : std::exchange(set_aside_, {})) Give(mbuf);
  for (rte_mbuf* mbuf : std::exchange(chains_set_aside_, {})) Give(mbuf);
}

rte_mbuf* MbufPool::TakeSetAside() {
  if (set_aside_.empty()) return nullptr;
  rte_mbuf* mbuf = Emptied(set_aside_.back());
  set_aside_.pop_back();
  return mbuf;
}

MbufPool::~MbufPool() {
  LendToDriver(false);
  if (borrowed_ && !frees_borrowed_) return;
  while (free_count() > 0) Pop();  // Lifts the poison.
  rte_mempool_free(pool_);
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

}  // namespace skua::dpdk
