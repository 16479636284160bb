// The initiator's half of <skua/blk.h>.

#include "block/initiator/initiator.h"

#include <list>
#include <utility>

#include "block/c/boundary.h"

struct skua_blk_volume {
  skua_blk_initiator& owner;
  skua::block::OpenVolume open;
};

struct skua_blk_initiator : skua::block::Initiator {
  using Initiator::Initiator;

  std::list<skua_blk_volume> volumes;
  bool failed = false;
  bool is_polling = false;
};

namespace skua::block {
namespace {

absl::StatusOr<TargetName> TargetNameOf(const skua_blk_initiator_options& given) {
  if (given.target == nullptr) return absl::InvalidArgumentError("the options name no target");
  absl::StatusOr<TargetName> name = TargetName::Parse(given.target);
  if (!name.ok() || !name->resolver || (given.flags & SKUA_BLK_FOLLOW_NAME) != 0) return name;
  NameLookup::Answer addresses = std::exchange(name->resolver, nullptr)();
  if (!addresses.ok()) return addresses.status();
  name->addresses = *std::move(addresses);
  return name;
}

absl::StatusOr<skua_blk_initiator*> OpenInitiator(const skua_blk_initiator_options& given) {
  absl::StatusOr<TargetName> name = TargetNameOf(given);
  if (!name.ok()) return name.status();
  // A close has nothing to deliver, and may be on a thread that must not wait.
  const WorkerOptions options = WorkerOptionsOf(given, {.linger = std::chrono::milliseconds(5)});
  absl::StatusOr<Worker> worker = Worker::Open(options);
  if (!worker.ok()) return worker.status();
  absl::StatusOr<Endpoint> endpoint = worker->OpenEndpoint();
  if (!endpoint.ok()) return endpoint.status();
  constexpr std::chrono::milliseconds kForever = std::chrono::years(100);
  std::chrono::milliseconds patience = std::chrono::seconds(60);
  c::Override(patience, given.retry_ms);
  return new skua_blk_initiator(*std::move(worker), *std::move(endpoint), *std::move(name),
                                std::min(options.settings.peer_timeout, kForever),
                                std::min(patience, kForever));
}

// For what starts something.
template <typename Body>
skua_error GuardOpen(skua_blk_initiator* initiator, bool is_valid, Body body) {
  if (!is_valid) return SKUA_ERROR_INVALID_ARGUMENT;
  return Guard(initiator, [&] {
    if (initiator->is_closed()) return SKUA_ERROR_CANCELED;
    body();
    return SKUA_OK;
  });
}

}  // namespace
}  // namespace skua::block

namespace block = skua::block;

skua_error skua_blk_initiator_open(const skua_blk_initiator_options* options,
                                   skua_blk_initiator** initiator, skua_reason* reason) {
  return skua::c::Create(initiator, reason, [&] {
    skua_blk_initiator_options given{};
    skua_error error = skua::c::ReadOptions(options, given);
    if (given.flags > SKUA_BLK_FOLLOW_NAME) error = SKUA_ERROR_UNSUPPORTED;
    if (error != SKUA_OK) return skua::c::ExplainOptions(error, reason);
    const absl::StatusOr<skua_blk_initiator*> opened = block::OpenInitiator(given);
    if (!opened.ok()) return skua::c::Explain(opened.status(), reason);
    *initiator = *opened;
    return SKUA_OK;
  });
}

void skua_blk_initiator_close(skua_blk_initiator* initiator) {
  const skua_error error = block::GuardOutsidePoll(initiator, [&] {
    initiator->Close();
    return SKUA_OK;
  });
  if (error == SKUA_OK) delete initiator;
}

int skua_blk_initiator_poll(skua_blk_initiator* initiator) { return block::Poll(initiator); }

int skua_blk_initiator_descriptor(const skua_blk_initiator* initiator) {
  return initiator != nullptr ? initiator->descriptor() : -1;
}

int64_t skua_blk_initiator_prepare_sleep(skua_blk_initiator* initiator) {
  return block::PrepareSleep(initiator);
}

skua_address skua_blk_initiator_target(const skua_blk_initiator* initiator) {
  return initiator != nullptr ? initiator->target().key() : 0;
}

skua_error skua_blk_list(skua_blk_initiator* initiator, skua_blk_callback done, void* user) {
  return block::GuardOpen(initiator, done != nullptr,
                          [&] { initiator->Inquire(std::nullopt, done, user); });
}

skua_error skua_blk_describe(skua_blk_initiator* initiator, const char* name,
                             skua_blk_callback done, void* user) {
  return block::GuardOpen(initiator, done != nullptr,
                          [&] { initiator->Inquire(name != nullptr ? name : "", done, user); });
}

skua_error skua_blk_volume_open(skua_blk_initiator* initiator, const skua_blk_volume_info* info,
                                skua_blk_volume** volume) {
  return block::GuardOpen(initiator, info != nullptr && volume != nullptr, [&] {
    block::Lane& lane = initiator->session().OpenLane(*info);
    initiator->volumes.push_back({*initiator, {lane, *info, lane.reported_losses}});
    *volume = &initiator->volumes.back();
  });
}

skua_error skua_blk_volume_close(skua_blk_volume* volume) {
  if (volume == nullptr) return SKUA_OK;
  skua_blk_initiator& owner = volume->owner;
  return block::Guard(&owner, [&] {
    if (volume->open.requests != 0) return SKUA_ERROR_BUSY;
    if (!owner.is_closed()) owner.session().CloseLane(volume->open.lane);
    owner.volumes.remove_if([&](const skua_blk_volume& each) { return &each == volume; });
    return SKUA_OK;
  });
}

skua_error skua_blk_submit(skua_blk_volume* volume, const skua_blk_request* request) {
  if (volume == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  skua_blk_request given{};
  if (const skua_error error = skua::c::ReadOptions(request, given); error != SKUA_OK) return error;
  return block::GuardOpen(&volume->owner, block::Transfer::IsValid(given),
                          [&] { volume->owner.Submit(volume->open, given); });
}
