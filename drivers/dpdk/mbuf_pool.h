// The packet buffers of one queue.
//
// DPDK's pools are fast only on threads that have an lcore, and cycle through all their memory.
// Ours is a plain stack, plugged in as a mempool handler: equally fast on any thread, and the
// buffer it gives is the one most likely to be in the cache. The queue's lock guards it, also
// against the poll-mode driver, which takes and returns buffers only inside calls on that queue,
// or while the pool is lent to it.

#ifndef SKUA_DRIVERS_DPDK_MBUF_POOL_H_
#define SKUA_DRIVERS_DPDK_MBUF_POOL_H_

#include <rte_mbuf.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/poison.h"
#include "link/link.h"

namespace skua::dpdk {

class MbufPool {
 public:
  // The smallest of any system.
  static constexpr size_t kPageBytes = 4096;

  // The largest frame in a buffer of one page.
  static constexpr size_t kPageFrameBytes =
      kPageBytes - RTE_CACHE_LINE_SIZE - sizeof(rte_mbuf) - RTE_PKTMBUF_HEADROOM;

  struct Options {
    size_t buffers = 0;
    size_t frame_bytes = 0;

    // Gives each buffer a page to itself, and so more room than asked. Not with `dma_socket`.
    bool page_each = false;

    // The NUMA node for memory that a NIC can reach. Without one, the pool is ordinary memory in
    // one piece, which costs a host's EAL nothing.
    std::optional<int> dma_socket;

    // One of DPDK's own pools, which is slower, and which any thread may use. With `dma_socket`.
    bool locked = false;
  };

  static absl::StatusOr<std::unique_ptr<MbufPool>> Create(const Options& options);

  // Uses the host's pool as it is, and leaves it to the host.
  static std::unique_ptr<MbufPool> Borrow(rte_mempool* pool);

  MbufPool(const MbufPool&) = delete;
  MbufPool& operator=(const MbufPool&) = delete;
  ~MbufPool();

  rte_mempool* get() const { return pool_; }

  // An empty mbuf, or null. Leaves `reserve` in a pool of ours.
  rte_mbuf* Take(size_t reserve = 0) {
    if (borrowed_ || lent_) [[unlikely]] {
      return lent_ ? TakeSetAside() : rte_pktmbuf_alloc(pool_);
    }
    return free_count() > reserve ? Emptied(Pop()) : nullptr;
  }

  void Give(rte_mbuf* mbuf) {
    if (lent_) [[unlikely]] {
      (mbuf->next == nullptr ? set_aside_ : chains_set_aside_).push_back(mbuf);
    } else if (borrowed_ || mbuf->next != nullptr) [[unlikely]] {
      rte_pktmbuf_free(mbuf);
    } else {
      Push(mbuf);
    }
  }

  // While the driver uses the pool without the queue's lock, Take and Give work on buffers that are
  // set aside. Senders so go on, and their frames are lost as on any link that is down.
  void LendToDriver(bool lent);

  // A plain pool is ours, and has no memory checker to call. Only it allows the calls below.
  bool is_plain() const { return !borrowed_ && !base::memcheck::kRunning; }

  size_t free_count() const { return top_ - free_.data(); }

  // The pool has enough. Each buffer's data starts `header_bytes` into an empty mbuf.
  void TakePlainly(std::span<link::Buffer> buffers, size_t header_bytes) {
    rte_mbuf** top = top_;
    for (link::Buffer& buffer : buffers) {
      rte_mbuf* mbuf = Emptied(*--top);
      ASAN_UNPOISON_MEMORY_REGION(mbuf + 1, room_bytes_);
      buffer = {reinterpret_cast<std::byte*>(mbuf + 1) + RTE_PKTMBUF_HEADROOM + header_bytes, mbuf};
    }
    top_ = top;
  }

  // Each mbuf has one segment, and there is at least one. The first is the next to be taken.
  void GivePlainly(std::span<rte_mbuf* const> mbufs) {
    size_t left = mbufs.size();
    do {
      Push<true>(mbufs[left - 1]);
    } while (--left != 0);
  }

 private:
  MbufPool() = default;

  template <bool kPlain>
  static bool RegisterHandler();
  static absl::StatusOr<std::unique_ptr<MbufPool>> CreateLocked(const Options& options);
  int Populate(const Options& options);
  rte_mbuf* TakeSetAside();

  static rte_mbuf* Emptied(rte_mbuf* mbuf) {
    mbuf->ol_flags = 0;
    mbuf->data_off = RTE_PKTMBUF_HEADROOM;
    return mbuf;
  }

  template <bool kPlain = false>
  rte_mbuf* Pop() {
    rte_mbuf* mbuf = *--top_;
    ASAN_UNPOISON_MEMORY_REGION(mbuf + 1, room_bytes_);
    if constexpr (!kPlain) base::Unpoison(mbuf + 1, room_bytes_);
    return mbuf;
  }

  template <bool kPlain = false>
  void Push(rte_mbuf* mbuf) {
    ASAN_POISON_MEMORY_REGION(mbuf + 1, room_bytes_);
    if constexpr (!kPlain) base::Poison(mbuf + 1, room_bytes_);
    *top_++ = mbuf;
  }

  rte_mbuf** top_ = nullptr;  // The end of the used part of `free_`.
  std::vector<rte_mbuf*> free_;
  bool borrowed_ = false;  // The pool is DPDK's own kind.
  bool frees_borrowed_ = false;
  bool lent_ = false;
  std::vector<rte_mbuf*> set_aside_;
  std::vector<rte_mbuf*> chains_set_aside_;
  size_t room_bytes_ = 0;
  rte_mempool* pool_ = nullptr;
  base::MutableBytes mapping_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_MBUF_POOL_H_
