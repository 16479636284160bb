// The C API's datagram endpoints.

#include <skua/datagram.h>

#include <vector>

#include "api/c/lifetime.h"

struct skua_datagram_endpoint {
  skua_worker& owner;
  skua::DatagramEndpoint endpoint;
  std::span<skua::DatagramBuffer> reserved;
  std::vector<skua_datagram_buffer> lent;  // The caller's view of those.
};

namespace skua::c {
namespace {

DatagramHandler HandlerFor(const skua_datagram_options& given) {
  return [handler = given.handler, user = given.handler_user,
          converted = std::vector<skua_datagram>()](std::span<const Datagram> datagrams) mutable {
    converted.clear();
    for (const Datagram& datagram : datagrams) {
      converted.push_back({datagram.payload.data(), datagram.payload.size(), ToC(datagram.peer),
                           ToC(datagram.local)});
    }
    handler(user, converted.data(), converted.size());
  };
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

skua_error skua_datagram_open(skua_worker* worker, const skua_datagram_options* options,
                              skua_datagram_endpoint** endpoint, skua_reason* reason) {
  return CreateOn(worker, endpoint, reason, [&] {
    skua_datagram_options given{};
    if (const skua_error error = ReadOptions(options, given); error != SKUA_OK) {
      return ExplainOptions(error, reason);
    }
    absl::StatusOr<DatagramEndpoint> opened = worker->worker.OpenDatagramEndpoint(
        {.address = FromC(given.address), .device = given.device == nullptr ? "" : given.device});
    if (!opened.ok()) return Explain(opened.status(), reason);
    if (given.handler != nullptr) opened->SetHandler(HandlerFor(given));
    *endpoint = new skua_datagram_endpoint{*worker, *std::move(opened)};
    return SKUA_OK;
  });
}

void skua_datagram_close(skua_datagram_endpoint* endpoint) { CloseDependant(endpoint); }

skua_address skua_datagram_address(const skua_datagram_endpoint* endpoint) {
  return ToC(endpoint->endpoint.address());
}

size_t skua_datagram_max_payload(const skua_datagram_endpoint* endpoint) {
  return endpoint->endpoint.max_payload_bytes();
}

int skua_datagram_has_carrier(const skua_datagram_endpoint* endpoint) {
  return endpoint->endpoint.HasCarrier() ? 1 : 0;
}

skua_error skua_datagram_add_port(skua_datagram_endpoint* endpoint, skua_address wanted,
                                  skua_address* bound, skua_reason* reason) {
  return Create(bound, reason, [&] {
    if (endpoint->owner.failed) {
      return Explain(SKUA_ERROR_FATAL, skua_describe(SKUA_ERROR_FATAL), reason);
    }
    const absl::StatusOr<Address> added = endpoint->endpoint.AddPort(FromC(wanted));
    if (!added.ok()) return Explain(added.status(), reason);
    *bound = ToC(*added);
    return SKUA_OK;
  });
}

int skua_datagram_reserve(skua_datagram_endpoint* endpoint, size_t count,
                          skua_datagram_buffer** buffers) {
  const skua_error error = Guard(endpoint->owner, [&] {
    endpoint->reserved = endpoint->endpoint.Reserve(count);
    endpoint->lent.clear();
    for (const DatagramBuffer& buffer : endpoint->reserved) endpoint->lent.push_back({buffer.data});
    *buffers = endpoint->lent.data();
    return SKUA_OK;
  });
  return error == SKUA_OK ? static_cast<int>(endpoint->reserved.size()) : -error;
}

skua_error skua_datagram_send(skua_datagram_endpoint* endpoint, size_t count) {
  return Guard(endpoint->owner, [&] {
    const std::span<DatagramBuffer> reserved = std::exchange(endpoint->reserved, {});
    for (size_t i = 0; i < std::min(count, reserved.size()); ++i) {
      const skua_datagram_buffer& given = endpoint->lent[i];
      reserved[i] = {reserved[i].data, given.length, FromC(given.peer), FromC(given.local)};
    }
    return ToC(endpoint->endpoint.Send(count));
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace skua::c
