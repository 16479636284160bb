// A call of 64 bytes through <skua/worker.h>, and the tagged ping-pong that it is compared with.
// The first word of each payload is its hop's number.

#include <skua/worker.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "bench/one_thread/ping_pong.h"
#include "bench/one_thread/wire.h"
#include "bench/pair/native_port.h"
#include "bench/pair/session.h"

namespace skua::bench {
namespace {

using Payload = std::array<uint64_t, 8>;

// Every send is injected and quiet.
class TaggedPingPong final : public PingPong {
 public:
  explicit TaggedPingPong(const std::array<std::string, 2>& devices)
      : ends_{NativePort(devices[0]), NativePort(devices[1])} {}

  void Hop() override {
    NativePort& from = ends_[hops_ % 2];
    NativePort& to = ends_[1 - hops_ % 2];
    outgoing_[0] = ++hops_;
    const iovec room = {&incoming_, sizeof incoming_};
    const iovec payload = {&outgoing_, sizeof outgoing_};
    MustStart(to.endpoint().ReceiveTagged(kTag, {&room, 1}));
    MustStart(from.endpoint().SendTagged(to.address(), kTag, {&payload, 1},
                                         {.inject = true, .quiet = true}));
    while (to.Poll() == 0) from.Poll();
    if (incoming_[0] != hops_) Die("the wrong payload arrived");
  }

 private:
  static constexpr uint64_t kTag = 1;

  std::array<NativePort, 2> ends_;
  Payload outgoing_ = {};
  Payload incoming_ = {};
  uint64_t hops_ = 0;
};

// One hop makes a call with a deadline and runs its handler, which answers at once. The next takes
// the answer. So a call costs two messages, as a tagged round trip does.
class CallPingPong final : public PingPong {
 public:
  explicit CallPingPong(const std::array<std::string, 2>& devices)
      : client_(devices[0]), server_(devices[1]) {
    server_.endpoint().Serve(kHandler, [this](const IncomingCall& call) {
      std::memcpy(&served_, call.request.data(), sizeof served_);
      const iovec echo = {const_cast<std::byte*>(call.request.data()), call.request.size()};
      MustStart(server_.endpoint().Answer(call.id, {&echo, 1}));
    });
  }

  void Hop() override { ++hops_ % 2 == 1 ? Call() : TakeAnswer(); }

 private:
  static constexpr uint8_t kHandler = 1;

  void Call() {
    request_[0] = hops_;
    const iovec request = {&request_, sizeof request_};
    MustStart(client_.endpoint().Call(server_.address(), kHandler, {&request, 1},
                                      std::as_writable_bytes(std::span(answer_)),
                                      {.timeout = std::chrono::seconds(1)}));
    for (server_.Poll(); served_ != hops_; server_.Poll()) client_.Poll();
  }

  void TakeAnswer() {
    while (client_.Poll() == 0) server_.Poll();
    if (answer_[0] != served_) Die("the wrong answer arrived");
  }

  NativePort client_;
  NativePort server_;
  Payload request_ = {};
  Payload answer_ = {};
  uint64_t served_ = 0;
  uint64_t hops_ = 0;
};

}  // namespace

PingPongs CallPingPongs() {
  return {{"native_tagged_cxx", [] { return std::make_unique<TaggedPingPong>(NewWire()); }},
          {"native_call", [] { return std::make_unique<CallPingPong>(NewWire()); }}};
}

}  // namespace skua::bench
