// Ports that send and receive plain datagrams in bursts, in the link's own buffers.
//
// Nothing is queued or copied: a burst goes straight to the link, and arrivals to the handler.

#ifndef SKUA_DATAGRAM_BURST_PORT_H_
#define SKUA_DATAGRAM_BURST_PORT_H_

#include <skua/datagram.h>

#include <exception>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/hash_table.h"
#include "datagram/correspondents.h"
#include "message/device.h"

namespace skua::datagram {

class BurstPort final {
 public:
  // All three outlive it. The handler's first exception is left in `thrown`.
  BurstPort(message::Device& device, base::HostCache& hosts, std::exception_ptr& thrown);
  BurstPort(const BurstPort&) = delete;
  BurstPort& operator=(const BurstPort&) = delete;
  ~BurstPort();

  absl::StatusOr<Address> Bind(Address wanted);

  // The first that was bound.
  Address address() const { return first_; }
  size_t max_payload_bytes() const { return properties_.UsualDatagramBytes(first_); }
  bool HasCarrier() const { return device_.link().HasCarrier(); }

  void SetHandler(DatagramHandler handler) { handler_ = std::move(handler); }

  std::span<DatagramBuffer> Reserve(size_t count);
  Error Send(size_t count, base::Time now);

 private:
  // The device needs an owner for each port.
  struct Binding final : message::PortOwner {
    explicit Binding(BurstPort& whole) : burst_port(whole) {}
    void OnFrames(std::span<const link::Incoming> frames, base::Time /*now*/) override {
      burst_port.Deliver(frames, *this);
    }

    BurstPort& burst_port;
    Address address;
    bool wildcard = false;
  };

  void Deliver(std::span<const link::Incoming> frames, const Binding& binding);

  // Fills in `arrivals_` where a frame is IPv6 or names its host. Returns how many there are.
  size_t DescribeArrivals(std::span<const link::Incoming> frames, const Binding& binding);

  // Fills in the first `count` of `frames_`, and adds up their bytes.
  Error Describe(size_t count, size_t& bytes);
  void AnswerFromAskedHosts(size_t count);
  bool IsBound(Address local) const;
  void FreeReservedFrom(size_t first);

  message::Device& device_;
  std::exception_ptr& thrown_;
  const link::Properties properties_;
  const size_t any_family_bytes_;  // The payload that can go to either family.
  Correspondents correspondents_;
  Address first_;
  base::HashMap<uint16_t, std::unique_ptr<Binding>> bound_;
  DatagramHandler handler_;
  std::vector<Datagram> arrivals_;

  // These four have an entry for each datagram of a burst.
  std::vector<link::Buffer> buffers_;
  std::vector<DatagramBuffer> lent_;
  std::vector<link::Outgoing> frames_;
  std::vector<link::RouteHint> routes_;
  size_t reserved_ = 0;
};

}  // namespace skua::datagram

#endif  // SKUA_DATAGRAM_BURST_PORT_H_
