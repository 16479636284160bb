#include "bench/micro/engine_pair.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "link/buffer_pool.h"
#include "link/link.h"
#include "message/endpoint.h"

namespace skua::bench {
namespace {

constexpr uint16_t kOnlyPort = 7000;
constexpr uint64_t kWantedTag = 1;
constexpr size_t kJumboDatagramBytes = 8972;

void ExpectNoError(Error error) {
  if (error == Error::kNone) return;
  std::fprintf(stderr, "An operation failed: %s\n", Describe(error));
  std::abort();
}

}  // namespace

// Lends its buffers straight to the other end, which gives them back at its next Receive.
class DirectLink final : public link::Link {
 public:
  explicit DirectLink(uint32_t host)
      : properties_{.address = Address::FromIpv4(host, 0),
                    .max_datagram_bytes = kJumboDatagramBytes,
                    .receive_capacity_bytes = size_t{1} << 20U},
        pool_({.buffer_bytes = kJumboDatagramBytes, .max_buffers = 4096}) {}
  ~DirectLink() override {
    for (const link::Outgoing& frame : sent_) pool_.Free(frame.buffer);
  }

  void Join(DirectLink& other) { other_ = &other; }

  const link::Properties& properties() const override { return properties_; }
  absl::StatusOr<Address> Bind(Address /*wanted*/) override { return address(); }
  void Unbind(uint16_t /*port*/) override {}
  link::Sleep PrepareSleep(base::Time /*now*/) override { return {}; }

  size_t Allocate(std::span<link::Buffer> buffers) override { return pool_.Allocate(buffers); }
  void Free(std::span<const link::Buffer> buffers) override {
    for (const link::Buffer& buffer : buffers) pool_.Free(buffer);
  }

  void Send(base::Time /*now*/, std::span<const link::Outgoing> frames) override {
    for (const link::Outgoing& frame : frames) {
      std::copy(frame.tail.begin(), frame.tail.end(), frame.buffer.data + frame.size);
      sent_.emplace_back(frame).size += frame.tail.size();
    }
  }

  size_t Receive(base::Time /*now*/, std::span<link::Incoming> frames) override {
    return other_->HandOver(frames);
  }

 private:
  Address address() const { return Address::FromIpv4(properties_.address.ipv4(), kOnlyPort); }

  size_t HandOver(std::span<link::Incoming> frames) {
    for (size_t index = 0; index < lent_; ++index) pool_.Free(sent_[index].buffer);
    sent_.erase(sent_.begin(), sent_.begin() + static_cast<ptrdiff_t>(lent_));
    lent_ = std::min(frames.size(), sent_.size());
    for (size_t index = 0; index < lent_; ++index) {
      frames[index] = {{sent_[index].buffer.data, sent_[index].size}, address(), kOnlyPort, false};
    }
    return lent_;
  }

  link::Properties properties_;
  link::BufferPool pool_;
  DirectLink* other_ = nullptr;
  std::vector<link::Outgoing> sent_;
  size_t lent_ = 0;  // The first of `sent_`, which the other end is reading.
};

class EnginePair::Host {
 public:
  Host(uint32_t number, size_t size, bool coalesce)
      : outgoing_(size),
        incoming_(size),
        engine_({.settings = {.coalesce = coalesce}}, {counters_, log_, hosts_}) {
    auto link = std::make_unique<DirectLink>(number);
    link_ = link.get();
    endpoint_ = *message::Endpoint::Open(engine_, engine_.AddDevice(std::move(link)), {});
    endpoint_->OpenChannel(0, channel_);
  }

  void Join(Host& other) {
    link_->Join(*other.link_);
    peer_ = other.endpoint_->address();
  }

  void Send(base::Time now) {
    const iovec segment = {outgoing_.data(), outgoing_.size()};
    const auto draft = message::Draft::TaggedMessage({.peer = peer_,
                                                      .buffers = {&segment, 1},
                                                      .target = &sends_,
                                                      .inject = outgoing_.size() <= kMaxInjectBytes,
                                                      .quiet = true},
                                                     kWantedTag);
    base::FixedClock clock{now};
    if (endpoint_->TryStart(draft, clock)) return;
    ExpectNoError(endpoint_->Start(message::Draft(draft)));
    if (engine_.urgent()) engine_.Transmit(now);
  }

  void Post(uint64_t tag) {
    const iovec segment = {incoming_.data(), incoming_.size()};
    ExpectNoError(
        receives_.Post({.pattern = {.tag = tag, .tagged = true}, .buffers = {&segment, 1}}));
  }

  void Poll(base::Time now) { engine_.Poll(now); }
  size_t stored() const { return engine_.usage().unexpected_messages; }

  size_t TakeCompletions() {
    const size_t count = completions_.size();
    for (; !completions_.empty(); completions_.Pop()) ExpectNoError(completions_.front().error);
    return count;
  }

 private:
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> incoming_;
  base::Counters counters_;
  base::HostCache hosts_;
  LogHook log_ = [](auto&&...) {};
  message::CompletionQueue completions_;
  message::CompletionTarget sends_ = {&completions_};
  message::Engine engine_;
  message::ReceiveQueue receives_{engine_.matching()};
  message::Channel channel_ = {&receives_, {&completions_}};
  std::unique_ptr<message::Endpoint> endpoint_;
  DirectLink* link_;
  Address peer_;
};

EnginePair::EnginePair(size_t size, bool coalesce)
    : near_(std::make_unique<Host>(1, size, coalesce)),
      far_(std::make_unique<Host>(2, size, coalesce)) {
  near_->Join(*far_);
  far_->Join(*near_);
  for (int trip = 0; trip < 16; ++trip) RoundTrip();
}

EnginePair::~EnginePair() = default;

void EnginePair::RoundTrip() {
  far_->Post(kWantedTag);
  near_->Send(now_);
  RunUntilReceived(*far_, 1);
  near_->Post(kWantedTag);
  far_->Send(now_);
  RunUntilReceived(*near_, 1);
}

void EnginePair::Stream(size_t count, bool expected) {
  for (size_t index = 0; expected && index < count; ++index) far_->Post(kWantedTag);
  for (size_t index = 0; index < count; ++index) near_->Send(now_);
  while (!expected && far_->stored() < count) {
    Step(*near_);
    Step(*far_);
  }
  for (size_t index = 0; !expected && index < count; ++index) far_->Post(kWantedTag);
  RunUntilReceived(*far_, count);
  Step(*near_);
}

void EnginePair::AddBystanders(size_t count) {
  for (size_t index = 1; index <= count; ++index) far_->Post(kWantedTag + index);
}

void EnginePair::Step(Host& host) {
  now_ += std::chrono::nanoseconds(500);
  host.Poll(now_);
}

void EnginePair::RunUntilReceived(Host& host, size_t count) {
  Step(host);
  for (size_t received = host.TakeCompletions(); received < count;
       received += host.TakeCompletions()) {
    Step(&host == near_.get() ? *far_ : *near_);
    Step(host);
  }
}

}  // namespace skua::bench
