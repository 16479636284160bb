// Ping-pongs of 64 bytes through <skua/skua.h>. The first word of each payload is its hop's number.

#include <skua/skua.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "bench/one_thread/ping_pong.h"
#include "bench/one_thread/wire.h"
#include "bench/pair/session.h"

namespace skua::bench {
namespace {

enum class NativeOperation { kTagged, kActiveMessage, kWrite };

void Succeed(skua_error error) {
  if (error != SKUA_OK) Die(std::string("an operation failed: ") + skua_describe(error));
}

// Every send is injected and quiet. An active message is a request one way and a reply the other.
class NativePingPong final : public PingPong {
 public:
  NativePingPong(NativeOperation operation, const std::array<std::string, 2>& devices,
                 const char* address = ":0")
      : operation_(operation) {
    for (size_t side = 0; side < 2; ++side) Open(ends_[side], devices[side], address);
  }

  ~NativePingPong() override {
    for (const End& end : ends_) skua_worker_flush(end.worker);
    for (const End& end : ends_) {
      skua_endpoint_close(end.endpoint);
      skua_region_close(end.region);
      skua_worker_close(end.worker);
    }
  }

  void Hop() override {
    const End& from = ends_[hops_ % 2];
    const End& to = ends_[1 - hops_ % 2];
    outgoing_[0] = ++hops_;
    Succeed(Start(from, to));
    for (Poll(to); incoming_[0] != hops_; Poll(to)) {
      if (incoming_[0] != hops_ - 1) Die("the wrong payload arrived");
      Poll(from);
    }
  }

 private:
  static constexpr uint64_t kTag = 1;
  static constexpr uint8_t kHandler = 1;
  static constexpr skua_send_options kOptions = {.size = sizeof(skua_send_options),
                                                 .flags = SKUA_SEND_INJECT | SKUA_SEND_QUIET};

  struct End {
    skua_worker* worker = nullptr;
    skua_endpoint* endpoint = nullptr;
    skua_region* region = nullptr;
    skua_address address = 0;
    uint64_t key = 0;
  };

  void Open(End& end, const std::string& device, const char* address) {
    // Nobody polls the other end while this one closes, so there is nothing to linger for.
    const skua_worker_options options = {
        .size = sizeof options, .device = device.c_str(), .linger_ms = SKUA_ZERO};
    skua_endpoint_options where = {.size = sizeof where};
    skua_reason reason;
    if (skua_address_resolve(address, &where.address, &reason) != SKUA_OK ||
        skua_worker_open(&options, &end.worker, &reason) != SKUA_OK ||
        skua_endpoint_open(end.worker, &where, &end.endpoint, &reason) != SKUA_OK ||
        skua_region_open(end.worker, &incoming_, sizeof incoming_, SKUA_ACCESS_WRITE, &end.region,
                         &reason) != SKUA_OK) {
      Die(reason.text);
    }
    end.address = skua_endpoint_address(end.endpoint);
    end.key = skua_region_key(end.region);
    Succeed(skua_set_handler(end.endpoint, kHandler, OnMessage, this));
  }

  static void OnMessage(void* user, const skua_message* message) {
    auto& self = *static_cast<NativePingPong*>(user);
    self.requester_ = message->from;
    std::memcpy(self.incoming_.data(), message->payload, sizeof self.incoming_[0]);
  }

  skua_error Start(const End& from, const End& to) {
    const iovec payload = {&outgoing_, sizeof outgoing_};
    if (operation_ == NativeOperation::kTagged) {
      const iovec room = {&incoming_, sizeof incoming_};
      Succeed(skua_receive_tagged(to.endpoint, kTag, &room, 1, nullptr));
      return skua_send_tagged(from.endpoint, to.address, kTag, &payload, 1, &kOptions);
    }
    if (operation_ == NativeOperation::kWrite) {
      return skua_write(from.endpoint, to.address, to.key, 0, &payload, 1, &kOptions);
    }
    return &from == ends_.data() ? skua_request(from.endpoint, to.address, kHandler, nullptr, 0,
                                                &payload, 1, &kOptions)
                                 : skua_reply(from.endpoint, requester_, kHandler, nullptr, 0,
                                              &payload, 1, &kOptions);
  }

  static void Poll(const End& end) {
    if (skua_worker_poll(end.worker, SIZE_MAX) < 0) Succeed(SKUA_ERROR_FATAL);
    skua_completion completion;
    if (skua_worker_completions(end.worker, &completion, 1, sizeof completion) != 0) {
      Succeed(completion.error);
    }
  }

  NativeOperation operation_;
  std::array<End, 2> ends_;
  std::array<uint64_t, 8> outgoing_ = {};
  std::array<uint64_t, 8> incoming_ = {};
  skua_requester requester_ = {};
  uint64_t hops_ = 0;
};

}  // namespace

PingPongs NativePingPongs() {
  const auto native = [](NativeOperation operation) {
    return [operation] { return std::make_unique<NativePingPong>(operation, NewWire()); };
  };
  const auto on_udp = [](const char* address) {
    return [address] {
      return std::make_unique<NativePingPong>(
          NativeOperation::kTagged, std::array<std::string, 2>{"udp:lo", "udp:lo"}, address);
    };
  };
  return {{"native_tagged", native(NativeOperation::kTagged)},
          {"native_active_message", native(NativeOperation::kActiveMessage)},
          {"native_write", native(NativeOperation::kWrite)},
          {"native_udp", on_udp(":0")},
          {"native_udp_ipv6", on_udp("[::]:0")}};
}

}  // namespace skua::bench
