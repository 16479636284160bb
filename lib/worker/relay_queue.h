// Datagrams on their way from any thread to one worker.
//
// Senders append copies to one batch, under a mutex, while the reader works through another without
// it. The two change places when the reader's is empty. Their memory grows to a limit, and stays.

#ifndef SKUA_WORKER_RELAY_QUEUE_H_
#define SKUA_WORKER_RELAY_QUEUE_H_

#include <skua/address.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/host_cache.h"
#include "link/link.h"

namespace skua::worker {

// An address that keeps its meaning in another worker, though its host is a stranger's.
class PortableAddress {
 public:
  PortableAddress(Address address, base::HostCache& hosts);
  Address NoteIn(base::HostCache& hosts) const;

 private:
  Address address_;
  base::IpHost host_;  // If it is IPv6, and known.
};

class RelayQueue {
 public:
  static constexpr size_t kBatchBytes = size_t{2} << 20U;

  // What Incoming and Outgoing say about a datagram.
  struct Envelope {
    PortableAddress peer;
    PortableAddress own_host;
    uint16_t port = 0;  // On the reader's link.
    bool congestion_mark = false;
    bool ecn_capable = false;
    bool own_frame = false;
    link::Mark mark;
  };

  struct Letter {
    const Envelope& envelope;
    base::Bytes payload;
  };

  // From any thread. Returns the number of its batch, or nothing if there is no room.
  std::optional<uint64_t> Put(const Envelope& envelope, base::Bytes head, base::Bytes tail = {});

  // The rest is for the reader.
  bool has_mail() const { return size() != 0 || waiting_.load(); }

  // Moves on to the next batch, if there is one and this one is empty. That ends its payloads.
  bool Refill();
  uint64_t batch_number() const { return batch_number_; }

  // What is left of this batch.
  size_t size() const { return reading_.entries.size() - next_; }
  Letter Take();

 private:
  struct Entry {
    Envelope envelope;
    uint32_t offset;
    uint32_t size;
  };

  struct Batch {
    std::vector<Entry> entries;
    std::vector<std::byte> bytes;
  };

  Batch reading_;
  size_t next_ = 0;

  std::mutex mutex_;
  Batch writing_;
  uint64_t batch_number_ = 0;  // Of `reading_`.
  std::atomic<bool> waiting_ = false;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_RELAY_QUEUE_H_
