// The far end of the contract suite: it returns every datagram to its source, from the host and
// port at which it arrived. It has two ports.

#ifndef SKUA_TEST_DRIVERS_REFLECTOR_H_
#define SKUA_TEST_DRIVERS_REFLECTOR_H_

#include <array>
#include <memory>
#include <span>
#include <utility>

#include "link/link.h"

namespace skua::test {

class Reflector {
 public:
  explicit Reflector(std::unique_ptr<link::Link> link) : link_(std::move(link)) {}

  absl::Status Bind() {
    for (Address& address : addresses_) {
      const absl::StatusOr<Address> bound = link_->Bind({});
      if (!bound.ok()) return bound.status();
      address = *bound;
    }
    return absl::OkStatus();
  }

  // Returns whether there was work. Loses nothing to back-pressure, unless that lasts a second.
  bool Poll(base::Time now) {
    if (now - received_at_ > std::chrono::seconds(1)) waiting_ = {};
    if (waiting_.empty()) {
      const auto room = std::span(arrivals_).first(link_->properties().burst);
      waiting_ = room.first(link_->Receive(now, room));
      received_at_ = now;
    }
    if (waiting_.empty()) return false;
    std::array<link::Buffer, link::kMaxBurst> buffers;
    std::array<link::Outgoing, link::kMaxBurst> frames;
    const size_t count = link_->Allocate(std::span(buffers).first(waiting_.size()));
    for (size_t i = 0; i < count; ++i) {
      frames[i] = {.buffer = buffers[i],
                   .destination = waiting_[i].source,
                   .source_port = waiting_[i].port,
                   .ecn_capable = true,
                   .tail = waiting_[i].payload,
                   .source_host = waiting_[i].host};
    }
    link_->Send(now, std::span(frames).first(count));
    waiting_ = waiting_.subspan(count);
    return true;
  }

  link::Link& link() { return *link_; }
  const std::array<Address, 2>& addresses() const { return addresses_; }

 private:
  std::unique_ptr<link::Link> link_;
  std::array<Address, 2> addresses_;
  std::array<link::Incoming, link::kMaxBurst> arrivals_;
  std::span<link::Incoming> waiting_;
  base::Time received_at_;
};

inline base::Time RealTime() {
  return base::Time(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_REFLECTOR_H_
