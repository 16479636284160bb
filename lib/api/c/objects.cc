// The C API's errors and addresses, and the opening and closing of its objects.

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "api/c/lifetime.h"

namespace skua::c {
namespace {

template <typename Setting>
void Override(Setting& setting, uint64_t value) {
  if (value != 0) setting = Setting(value == SKUA_ZERO ? 0 : std::min<uint64_t>(value, INT64_MAX));
}

WorkerOptions Convert(const skua_worker_options& given) {
  WorkerOptions options = {.device = given.device == nullptr ? "" : given.device};
  Override(options.settings.peer_timeout, given.peer_timeout_ms);
  Override(options.settings.idle_timeout, given.idle_timeout_ms);
  Override(options.settings.linger, given.linger_ms);
  Override(options.settings.eager_bytes, given.eager_bytes);
  Override(options.settings.unexpected_bytes, given.unexpected_bytes);
  Override(options.settings.unexpected_messages, given.unexpected_messages);
  Override(options.settings.max_peers, given.max_peers);
  options.settings.coalesce = (given.flags & SKUA_WORKER_NO_COALESCING) == 0;
  if (given.log != nullptr) {
    options.log = [log = given.log, user = given.log_user](LogLevel level, std::string_view line) {
      log(user, static_cast<skua_log_level>(level), std::string(line).c_str());
    };
  }
  return options;
}

}  // namespace

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

const char* skua_version(void) { return SKUA_VERSION; }

const char* skua_describe(skua_error error) {
  switch (error) {
    case SKUA_ERROR_SYSTEM:
      return "the system refused";
    case SKUA_ERROR_UNSUPPORTED:
      return "an option needs a newer version of Skua";
    case SKUA_ERROR_BUSY:
      return "the worker still has endpoints or regions";
    case SKUA_ERROR_FATAL:
      return "the worker has failed: memory ran out or a callback threw";
    default:
      return Describe(static_cast<Error>(std::min<unsigned>(error, UINT8_MAX)));
  }
}

skua_error skua_address_resolve(const char* text, skua_address* address, skua_reason* reason) {
  return Create(address, reason, [&] {
    const absl::StatusOr<Address> resolved = ResolveAddress(text == nullptr ? "" : text);
    if (!resolved.ok()) return Explain(resolved.status(), reason);
    *address = ToC(*resolved);
    return SKUA_OK;
  });
}

char* skua_address_format(skua_address address, char* text, size_t capacity) {
  const Address given = FromC(address);
  const auto octet = [&](unsigned shift) { return (given.ipv4() >> shift) & 0xffU; };
  std::snprintf(text, capacity, "%u.%u.%u.%u:%u", octet(24), octet(16), octet(8), octet(0),
                unsigned{given.port()});
  return text;
}

skua_error skua_worker_open(const skua_worker_options* options, skua_worker** worker,
                            skua_reason* reason) {
  return Create(worker, reason, [&] {
    skua_worker_options given{};
    skua_error error = ReadOptions(options, given);
    if (given.flags > SKUA_WORKER_NO_COALESCING) error = SKUA_ERROR_UNSUPPORTED;
    if (error != SKUA_OK) return ExplainOptions(error, reason);
    absl::StatusOr<Worker> opened = Worker::Open(Convert(given));
    if (!opened.ok()) return Explain(opened.status(), reason);
    *worker = new skua_worker{*std::move(opened)};
    return SKUA_OK;
  });
}

skua_error skua_worker_close(skua_worker* worker) {
  if (worker == nullptr) return SKUA_OK;
  if (worker->dependants != 0) return SKUA_ERROR_BUSY;
  if (!worker->failed) delete worker;
  return SKUA_OK;
}

skua_error skua_region_open(skua_worker* worker, void* memory, size_t bytes, unsigned access,
                            skua_region** region, skua_reason* reason) {
  return CreateOn(worker, region, reason, [&] {
    if (access > (SKUA_ACCESS_READ | SKUA_ACCESS_WRITE)) {
      return ExplainOptions(SKUA_ERROR_UNSUPPORTED, reason);
    }
    absl::StatusOr<Region> opened = worker->worker.Register(
        {static_cast<std::byte*>(memory), bytes},
        {.read = (access & SKUA_ACCESS_READ) != 0, .write = (access & SKUA_ACCESS_WRITE) != 0});
    if (!opened.ok()) return Explain(opened.status(), reason);
    *region = new skua_region{*worker, *std::move(opened)};
    return SKUA_OK;
  });
}

void skua_region_close(skua_region* region) { CloseDependant(region); }

uint64_t skua_region_key(const skua_region* region) { return region->region.key(); }

skua_error skua_endpoint_open(skua_worker* worker, const skua_endpoint_options* options,
                              skua_endpoint** endpoint, skua_reason* reason) {
  return CreateOn(worker, endpoint, reason, [&] {
    skua_endpoint_options given{};
    if (const skua_error error = ReadOptions(options, given); error != SKUA_OK) {
      return ExplainOptions(error, reason);
    }
    absl::StatusOr<Endpoint> opened = worker->worker.OpenEndpoint(
        {.address = FromC(given.address), .device = given.device == nullptr ? "" : given.device});
    if (!opened.ok()) return Explain(opened.status(), reason);
    if (given.peer_event != nullptr) {
      opened->SetPeerHook([hook = given.peer_event, user = given.peer_event_user](auto& event) {
        hook(user, ToC(event.peer), event.up ? 1 : 0, ToC(event.cause));
      });
    }
    *endpoint = new skua_endpoint{*worker, *std::move(opened)};
    return SKUA_OK;
  });
}

void skua_endpoint_close(skua_endpoint* endpoint) { CloseDependant(endpoint); }

skua_address skua_endpoint_address(const skua_endpoint* endpoint) {
  return ToC(endpoint->endpoint.address());
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace skua::c
