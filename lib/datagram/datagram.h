// Unreliable datagrams on the bypass path: a port with no peers, no acknowledgements and no order.
//
// A plain port exchanges bare UDP payloads with any socket. A port that carries remote data puts
// nine bytes before each payload: one that is 1 if there is data, and the data, little-endian.

#ifndef SKUA_DATAGRAM_DATAGRAM_H_
#define SKUA_DATAGRAM_DATAGRAM_H_

#include <deque>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "datagram/correspondents.h"
#include "message/device.h"
#include "message/match/receive_queue.h"
#include "message/request.h"

namespace skua::datagram {

inline constexpr size_t kDatagramDataBytes = 9;

struct DatagramFormat {
  bool carries_data = false;
  // Bytes at the start of every buffer that count in its length and do not travel.
  size_t prefix_bytes = 0;
};

// Where one port's datagrams are reported.
struct DatagramSink {
  const message::CompletionTarget* target = nullptr;
  size_t prefix_bytes = 0;
};

// Posted receives, taken in order by the ports that share the queue. Like a socket's buffer, it
// holds a bounded number of datagrams that came early.
class DatagramQueue {
 public:
  explicit DatagramQueue(size_t capacity) : capacity_(capacity) {}

  size_t room() const { return capacity_ - count_; }

  // Ignores the pattern.
  Error Post(const message::Receive& receive);
  bool Cancel(void* context, const message::CompletionTarget& target);

  // False if the datagram is dropped. `arrival` holds its source and its remote data.
  bool Deliver(const DatagramSink& sink, const Completion& arrival, base::Bytes payload);
  void Forget(const DatagramSink& sink);

 private:
  struct Posted {
    absl::InlinedVector<iovec, 2> buffers;
    void* context = nullptr;
    bool quiet = false;
  };
  struct Early {
    const DatagramSink* sink;
    Completion arrival;
    std::vector<std::byte> payload;
  };

  Posted& At(size_t position) { return ring_[(head_ + position) % ring_.size()]; }
  void FillOldest(const DatagramSink& sink, Completion completion, base::Bytes payload);

  size_t capacity_;
  std::vector<Posted> ring_;  // Made at the first Post.
  size_t head_ = 0;
  size_t count_ = 0;
  std::deque<Early> early_;
  size_t early_bytes_ = 0;
};

class DatagramPort final : private message::PortOwner {
 public:
  // With a wildcard host, it answers each source from the host that the source last asked.
  static absl::StatusOr<std::unique_ptr<DatagramPort>> Open(message::Device& device,
                                                            base::HostCache& hosts, Address wanted,
                                                            const DatagramFormat& format);
  DatagramPort(const DatagramPort&) = delete;
  DatagramPort& operator=(const DatagramPort&) = delete;
  ~DatagramPort();

  Address address() const { return address_; }

  // Until this is called, arrivals are dropped. Both outlive the port.
  void DeliverTo(DatagramQueue& queue, const message::CompletionTarget& target);

  // Copies the payload and reports the send at once.
  Error Send(const message::Request& request, base::Time now);

  // How many sends the link has buffers for, up to link::kMaxBurst.
  size_t SendRoom();

 private:
  DatagramPort(message::Device& device, base::HostCache& hosts, const DatagramFormat& format);

  void OnFrames(std::span<const link::Incoming> frames, base::Time now) override;

  message::Device& device_;
  const size_t header_bytes_;
  Address address_;
  bool wildcard_ = false;
  Correspondents correspondents_;
  DatagramQueue* queue_ = nullptr;
  DatagramSink sink_;
};

}  // namespace skua::datagram

#endif  // SKUA_DATAGRAM_DATAGRAM_H_
