// Echoes through Skua's own API, as the loops of loops.h want them. Both ends have a wire of the
// same kind. Every request has an answer of its own, of the same size.

#ifndef SKUA_BENCH_PAIR_NATIVE_WIRES_H_
#define SKUA_BENCH_PAIR_NATIVE_WIRES_H_

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>
#include <vector>

#include "bench/pair/native_port.h"

namespace skua::bench {

class EchoWire {
 public:
  static constexpr size_t kMostInFlight = 256;

  EchoWire(NativePort& port, Address peer, size_t size)
      : port_(port), peer_(peer), size_(size), memory_((kMostInFlight + 1) * size) {}
  EchoWire(const EchoWire&) = delete;
  EchoWire& operator=(const EchoWire&) = delete;

 protected:
  static constexpr uint8_t kRequestHandler = 1;
  static constexpr uint8_t kReplyHandler = 2;
  static constexpr SendOptions kInjected = {.inject = true, .quiet = true};

  static iovec SegmentOf(std::span<const std::byte> bytes) {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
  }

  // Calls `start` until it has succeeded `count` times, or there is no room.
  template <typename Start>
  size_t Repeat(size_t count, Start start) {
    const iovec payload = SegmentOf(std::span(memory_).last(size_));
    size_t sent = 0;
    while (sent < count && Started(start(Buffers(&payload, 1)))) ++sent;
    return sent;
  }

  // Each message in flight has its own.
  std::span<std::byte> RoomOf(uint64_t number) {
    return std::span(memory_).subspan(number % kMostInFlight * size_, size_);
  }

  NativePort& port() const { return port_; }
  Endpoint& endpoint() const { return port_.endpoint(); }
  Address peer() const { return peer_; }

 private:
  NativePort& port_;
  Address peer_;
  size_t size_;
  std::vector<std::byte> memory_;
};

class TaggedEchoes : public EchoWire {
 public:
  using EchoWire::EchoWire;

  size_t Send(size_t count) {
    return Repeat(count, [this](Buffers payload) {
      return endpoint().SendTagged(peer(), kTag, payload, kInjected);
    });
  }
  void Expect() {
    const iovec room = SegmentOf(RoomOf(expected_++));
    MustStart(endpoint().ReceiveTagged(kTag, {&room, 1}));
  }
  size_t Poll() { return port().Poll(); }

 private:
  static constexpr uint64_t kTag = 1;

  uint64_t expected_ = 0;
};

// The server replies from its handler. The client copies the reply out, as a call does.
class ActiveEchoes : public EchoWire {
 public:
  ActiveEchoes(NativePort& port, Address peer, size_t size) : EchoWire(port, peer, size) {
    endpoint().SetHandler(kRequestHandler, [this](const ActiveMessage& request) {
      const iovec echo = SegmentOf(request.payload);
      MustStart(endpoint().Reply(request.from, kReplyHandler, {}, {&echo, 1}, kInjected));
    });
    endpoint().SetHandler(kReplyHandler, [this](const ActiveMessage& reply) {
      std::ranges::copy(reply.payload, RoomOf(replies_++).begin());
    });
  }

  size_t Send(size_t count) {
    return Repeat(count, [this](Buffers payload) {
      return endpoint().Request(peer(), kRequestHandler, {}, payload, kInjected);
    });
  }
  void Expect() {}
  size_t Poll() {
    const uint64_t before = replies_;
    port().Poll();
    return replies_ - before;
  }

 private:
  uint64_t replies_ = 0;
};

// Each call has a deadline, and the server answers from its handler.
class CallEchoes : public EchoWire {
 public:
  CallEchoes(NativePort& port, Address peer, size_t size) : EchoWire(port, peer, size) {
    endpoint().Serve(kRequestHandler, [this](const IncomingCall& call) {
      const iovec echo = SegmentOf(call.request);
      MustStart(endpoint().Answer(call.id, {&echo, 1}));
    });
  }

  size_t Send(size_t count) {
    return Repeat(count, [this](Buffers payload) {
      const Error error = endpoint().Call(peer(), kRequestHandler, payload, RoomOf(calls_),
                                          {.timeout = std::chrono::seconds(5)});
      calls_ += error == Error::kNone ? 1 : 0;
      return error;
    });
  }
  void Expect() {}
  size_t Poll() { return port().Poll(); }

 private:
  uint64_t calls_ = 0;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_NATIVE_WIRES_H_
