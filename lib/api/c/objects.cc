// The C API's errors and addresses, and the opening and closing of its objects.

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "api/c/lifetime.h"
#include "base/best_effort.h"

namespace skua::c {
namespace {

WorkerOptions Convert(const skua_worker_options& given) {
  WorkerOptions options = {.device = given.device == nullptr ? "" : given.device};
  Override(options.settings.peer_timeout, given.peer_timeout_ms);
  Override(options.settings.idle_timeout, given.idle_timeout_ms);
  Override(options.settings.linger, given.linger_ms);
  Override(options.settings.eager_bytes, given.eager_bytes);
  Override(options.settings.unexpected_bytes, given.unexpected_bytes);
  Override(options.settings.unexpected_messages, given.unexpected_messages);
  Override(options.settings.max_peers, given.max_peers);
  Override(options.settings.keepalive, given.keepalive_ms);
  options.settings.coalesce = (given.flags & SKUA_WORKER_NO_COALESCING) == 0;
  if (given.log != nullptr) {
    options.log = [log = given.log, user = given.log_user](LogLevel level, std::string_view line) {
      log(user, static_cast<skua_log_level>(level), std::string(line).c_str());
    };
  }
  return options;
}

static_assert(SKUA_KEY_BYTES == kKeyBytes && SKUA_MAX_KEYS == kMaxKeys &&
              SKUA_ERROR_UNAUTHENTICATED == static_cast<int>(Error::kUnauthenticated));

absl::StatusOr<std::vector<SecretKey>> CopyKeys(const skua_secret_key* keys, size_t count) {
  if (keys == nullptr) return absl::InvalidArgumentError("the pointer to the keys is null");
  if (count > kMaxKeys) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", count, " keys; give from 1 to ", kMaxKeys));
  }
  std::vector<SecretKey> copies(count);
  for (size_t i = 0; i < count; ++i) std::memcpy(copies[i].bytes.data(), keys[i].bytes, kKeyBytes);
  return copies;
}

void SetPeerHook(skua_endpoint& on, const skua_endpoint_options& given) {
  on.endpoint.SetPeerHook(
      [&on, hook = given.peer_event, user = given.peer_event_user](const PeerEvent& event) {
        const absl::Cleanup leave = [&on, outer = std::exchange(on.event, &event)] {
          on.event = outer;
        };
        hook(user, ToC(event.peer), event.up ? 1 : 0, ToC(event.cause));
      });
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

skua_error skua_address_of_shard(skua_address server, size_t index, skua_address* address,
                                 skua_reason* reason) {
  return Create(address, reason, [&] {
    const absl::StatusOr<Address> named = AddressOfShard(FromC(server), index);
    if (!named.ok()) return Explain(named.status(), reason);
    *address = ToC(*named);
    return SKUA_OK;
  });
}

char* skua_address_format(skua_address address, char* text, size_t capacity) {
  std::snprintf(text, capacity, "?");
  base::BestEffort([&] { std::snprintf(text, capacity, "%s", FromC(address).ToString().c_str()); });
  return text;
}

const char* skua_worker_explain(const skua_worker* worker, skua_address peer, skua_error error,
                                skua_reason* reason) {
  if (reason == nullptr) return skua_describe(error);
  std::snprintf(reason->text, sizeof reason->text, "%s", skua_describe(error));
  if (worker->failed || error >= SKUA_ERROR_SYSTEM) return reason->text;
  base::BestEffort([&] {
    const std::string text = worker->worker.Explain(FromC(peer), static_cast<Error>(error));
    std::snprintf(reason->text, sizeof reason->text, "%s", text.c_str());
  });
  return reason->text;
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
  if (!worker->failed) {
    delete worker;
  } else if (worker->abandoned != nullptr) {
    *worker->abandoned = true;
  }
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
    EndpointOptions converted = {.address = FromC(given.address),
                                 .device = given.device == nullptr ? "" : given.device,
                                 .shard = {given.shard_index, given.shard_count}};
    absl::StatusOr<std::vector<SecretKey>> keys;
    if (given.keys != nullptr || given.key_count != 0) {
      keys = CopyKeys(given.keys, given.key_count);
      if (!keys.ok()) return Explain(keys.status(), reason);
      converted.keys = *keys;
    }
    absl::StatusOr<Endpoint> opened = worker->worker.OpenEndpoint(converted);
    if (!opened.ok()) return Explain(opened.status(), reason);
    auto made = std::make_unique<skua_endpoint>(skua_endpoint{*worker, *std::move(opened)});
    if (given.peer_event != nullptr) SetPeerHook(*made, given);
    *endpoint = made.release();
    return SKUA_OK;
  });
}

void skua_endpoint_close(skua_endpoint* endpoint) { CloseDependant(endpoint); }

skua_address skua_endpoint_address(const skua_endpoint* endpoint) {
  return ToC(endpoint->endpoint.address());
}

skua_address skua_endpoint_local_address(const skua_endpoint* endpoint) {
  return ToC(endpoint->endpoint.local_address());
}

uint64_t skua_key_id(const skua_secret_key* key) {
  KeyId id = 0;
  base::BestEffort([&] {
    if (const auto copies = CopyKeys(key, 1); copies.ok()) id = IdOf(copies->front());
  });
  return id;
}

skua_error skua_endpoint_set_keys(skua_endpoint* endpoint, const skua_secret_key* keys,
                                  size_t count, skua_reason* reason) {
  if (endpoint == nullptr) {
    return Explain(SKUA_ERROR_INVALID_ARGUMENT, "the endpoint is null", reason);
  }
  const skua_error error = Guard(endpoint->owner, [&] {
    const absl::StatusOr<std::vector<SecretKey>> copies = CopyKeys(keys, count);
    const absl::Status status = copies.ok() ? endpoint->endpoint.SetKeys(*copies) : copies.status();
    if (status.ok()) return SKUA_OK;
    const skua_error explained = Explain(status, reason);
    return absl::IsFailedPrecondition(status) ? SKUA_ERROR_INVALID_ARGUMENT : explained;
  });
  return error == SKUA_ERROR_FATAL ? Explain(error, skua_describe(error), reason) : error;
}

uint64_t skua_peer_key_id(const skua_endpoint* endpoint, skua_address peer) {
  if (endpoint == nullptr || endpoint->owner.failed) return 0;
  const PeerEvent* event = endpoint->event;
  return event != nullptr && ToC(event->peer) == peer ? event->key
                                                      : endpoint->endpoint.KeyOf(FromC(peer));
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace skua::c
