// The target's half of <skua/blk.h>.

#include "block/target/target.h"

#include <utility>

#include "block/c/boundary.h"

struct skua_blk_target : skua::block::Target {
  using Target::Target;

  bool failed = false;
  bool is_polling = false;
};

namespace skua::block {
namespace {

absl::StatusOr<Address> ListenAddressOf(const skua_blk_target_options& given) {
  if ((given.listen == nullptr) == (given.first == nullptr)) {
    return absl::InvalidArgumentError("the options need exactly one of `listen` and `first`");
  }
  if (given.first == nullptr) return ResolveAddress(given.listen);
  if (given.shard_count != given.first->shared()->shards()) {
    return absl::InvalidArgumentError("the first shard was opened with another shard_count");
  }
  return given.first->shared()->address();
}

absl::StatusOr<skua_blk_target*> OpenTarget(const skua_blk_target_options& given) {
  if ((given.allocate_slab == nullptr) != (given.free_slab == nullptr)) {
    return absl::InvalidArgumentError("allocate_slab and free_slab go together");
  }
  if (given.shard_index >= std::max<uint64_t>(given.shard_count, 1)) {
    return absl::InvalidArgumentError("shard_index must be less than shard_count");
  }
  const absl::StatusOr<Address> address = ListenAddressOf(given);
  if (!address.ok()) return address.status();
  WorkerOptions options = WorkerOptionsOf(given, TargetSettings());
  if (options.log) {
    // The target has its own words for a lost peer, and none for one that has closed.
    options.log = [log = options.log](LogLevel level, std::string_view line) {
      if (!line.starts_with("peer ") || line.find(" key") != std::string_view::npos)
        log(level, line);
    };
  }
  absl::StatusOr<Worker> worker = Worker::Open(options);
  if (!worker.ok()) return worker.status();
  absl::StatusOr<Endpoint> endpoint = worker->OpenEndpoint(
      {.address = *address,
       .shard = given.shard_count > 1 ? Shard{given.shard_index, given.shard_count} : Shard()});
  if (!endpoint.ok()) return endpoint.status();
  std::shared_ptr<SharedState> shared =
      given.first != nullptr
          ? given.first->shared()
          : std::make_shared<SharedState>(address->WithPort(endpoint->local_address().port()),
                                          std::max<uint64_t>(given.shard_count, 1));
  return new skua_blk_target(*std::move(worker), *std::move(endpoint), std::move(shared),
                             given.shard_index,
                             {given.allocate_slab, given.free_slab, given.slab_user}, options.log);
}

}  // namespace
}  // namespace skua::block

namespace block = skua::block;

skua_error skua_blk_target_open(const skua_blk_target_options* options, skua_blk_target** target,
                                skua_reason* reason) {
  return skua::c::Create(target, reason, [&] {
    skua_blk_target_options given{};
    const skua_error error = skua::c::ReadOptions(options, given);
    if (error != SKUA_OK) return skua::c::ExplainOptions(error, reason);
    const absl::StatusOr<skua_blk_target*> opened = block::OpenTarget(given);
    if (!opened.ok()) return skua::c::Explain(opened.status(), reason);
    *target = *opened;
    return SKUA_OK;
  });
}

skua_error skua_blk_target_close(skua_blk_target* target) {
  if (target == nullptr || target->failed) return SKUA_OK;
  const skua_error error =
      block::GuardOutsidePoll(target, [&] { return target->Stop() ? SKUA_OK : SKUA_ERROR_BUSY; });
  if (error == SKUA_OK) delete target;
  return error;
}

int skua_blk_target_poll(skua_blk_target* target) { return block::Poll(target); }

int skua_blk_target_descriptor(const skua_blk_target* target) {
  return target != nullptr ? target->descriptor() : -1;
}

int64_t skua_blk_target_prepare_sleep(skua_blk_target* target) {
  return block::PrepareSleep(target);
}

skua_address skua_blk_target_address(const skua_blk_target* target) {
  return target != nullptr ? target->address().key() : 0;
}

void skua_blk_io_complete(skua_blk_io* io, int error) {
  auto& job = static_cast<block::Job&>(*io);
  job.executor->OnIoEnded(job, error);
}

int skua_blk_io_add_extent(skua_blk_io* io, uint64_t length, uint32_t flags) {
  return static_cast<block::Job&>(*io).plan.AddExtent(length, flags) ? 1 : 0;
}

skua_error skua_blk_target_add(skua_blk_target* target, const skua_blk_export_options* options,
                               skua_reason* reason) {
  skua_blk_export_options given{};
  skua_error error = skua::c::ReadOptions(options, given);
  if (given.flags >= uint64_t{2} * SKUA_BLK_DEFAULT) error = SKUA_ERROR_UNSUPPORTED;
  if (error != SKUA_OK) return skua::c::ExplainOptions(error, reason);
  absl::Status status;
  error = block::GuardOutsidePoll(target, [&] {
    status = target->Add(given);
    return SKUA_OK;
  });
  if (error != SKUA_OK) return skua::c::Explain(error, skua_describe(error), reason);
  return status.ok() ? SKUA_OK : skua::c::Explain(status, reason);
}

skua_error skua_blk_target_remove(skua_blk_target* target, const char* name) {
  return block::GuardOutsidePoll(target, [&] {
    const skua::Error error = target->Remove(name != nullptr ? name : "");
    return error == skua::Error::kAgain ? SKUA_ERROR_BUSY : static_cast<skua_error>(error);
  });
}

skua_error skua_blk_target_statistics(const skua_blk_target* target,
                                      void (*visit)(void* user, const char* volume,
                                                    const char* name, uint64_t value),
                                      void* user) {
  if (target == nullptr || visit == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  try {
    for (const auto& volume : target->catalog().all()) {
      for (const skua::Reading& reading : block::ReadingsOf(*volume)) {
        visit(user, volume->name.c_str(), reading.name.data(), reading.value);
      }
    }
    return SKUA_OK;
  } catch (...) {
    return SKUA_ERROR_SYSTEM;
  }
}

uint64_t skua_blk_id(const void* identity, size_t length) {
  return block::IdOf({static_cast<const char*>(identity), length});
}
