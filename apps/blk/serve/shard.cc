#include "blk/serve/shard.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "blk/hosting.h"
#include "common/output.h"

namespace skua::blk::serve {
namespace {

bool IsOnDisk(const Volume& volume) { return volume.file != nullptr; }
bool IsDirect(const Volume& volume) { return volume.file && volume.file->is_direct(); }

// One core can do without /proc.
absl::StatusOr<Descriptor> OwnOpening(const BackingFile& file, bool is_alone) {
  absl::StatusOr<Descriptor> again = file.OpenAgain();
  if (again.ok() || !is_alone) return again;
  Descriptor same(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0));
  if (same.get() < 0) return again;
  return same;
}

}  // namespace

Shard::Shard(const ShardOptions& options) : spin_(options.spin) {
  if (options.access != nullptr) access_.emplace(*options.access);
}

Shard::~Shard() { skua_blk_target_close(target_); }

absl::StatusOr<std::unique_ptr<Shard>> Shard::Open(const ShardOptions& options) {
  std::unique_ptr<Shard> shard(new Shard(options));
  if (shard->inbox_.descriptor() < 0) return absl::ErrnoToStatus(errno, "cannot make an eventfd");
  shard->OpenRing(options);
  absl::Status status = shard->OpenTarget(options);
  for (const Volume& volume : options.volumes) {
    if (status.ok()) status = shard->Add(volume, /*is_alone=*/options.target.shard_count <= 1);
  }
  if (!status.ok()) return status;
  return shard;
}

void Shard::OpenRing(const ShardOptions& options) {
  const size_t files = std::ranges::count_if(options.volumes, IsOnDisk);
  if (files == 0 || !options.use_io_uring) return;
  auto ring = Ring::Open(files, FileQueue::kDepth, FileQueue::OnResult);
  static std::atomic<bool> has_said = false;
  if (ring.ok()) {
    ring_ = *std::move(ring);
  } else if (!has_said.exchange(true)) {
    apps::Say(absl::StrCat(ring.status().message(), "; serving one request at a time"));
  }
}

absl::Status Shard::OpenTarget(const ShardOptions& options) {
  skua_blk_target_options target = options.target;
  if (ring_ != nullptr && std::ranges::any_of(options.volumes, IsDirect)) {
    target.allocate_slab = [](void* ring) { return static_cast<Ring*>(ring)->AllocateSlab(); };
    target.free_slab = [](void* ring, void* slab) { static_cast<Ring*>(ring)->FreeSlab(slab); };
    target.slab_user = ring_.get();
  }
  skua_reason reason = {};
  return skua_blk_target_open(&target, &target_, &reason) == SKUA_OK
             ? absl::OkStatus()
             : absl::UnavailableError(reason.text);
}

absl::Status Shard::Add(const Volume& volume, bool is_alone) {
  Export& added = exports_.emplace_back(*this, exports_.size(), volume.ram.get());
  if (volume.file) {
    absl::StatusOr<Descriptor> own = OwnOpening(*volume.file, is_alone);
    if (!own.ok()) return own.status();
    added.queue.emplace(*volume.file, *std::move(own), ring_.get(), inbox_);
  }
  skua_blk_export_options options = volume.ExportOptions();
  options.depth = FileQueue::kDepth;
  options.user = &added;
  options.submit = [](void* user, skua_blk_io* io) {
    Export& to = *static_cast<Export*>(user);
    to.queue ? to.queue->Submit(io) : to.ram->Submit(io);
  };
  if (access_) {
    options.access = [](void* user, uint64_t key_id) {
      const Export& to = *static_cast<Export*>(user);
      return to.shard.access_->rules().RightsOf(to.index, key_id);
    };
  }
  skua_reason reason = {};
  return skua_blk_target_add(target_, &options, &reason) == SKUA_OK
             ? absl::OkStatus()
             : absl::InvalidArgumentError(reason.text);
}

void Shard::Stop() {
  inbox_.Post([this] { is_stopping_ = true; });
}

absl::Status Shard::Run() {
  Idler idler(spin_);
  while (true) {
    const int polled = skua_blk_target_poll(target_);
    if (polled < 0) return absl::InternalError(skua_describe(static_cast<skua_error>(-polled)));
    const size_t work = polled + (ring_ != nullptr ? ring_->Step() : 0) + inbox_.RunAll();
    if (is_stopping_ && skua_blk_target_close(target_) == SKUA_OK) {
      target_ = nullptr;
      return absl::OkStatus();
    }
    if (work != 0) {
      idler.OnWork();
    } else if (idler.IsDrowsy(std::chrono::steady_clock::now())) {
      Sleep();
    }
  }
}

void Shard::Sleep() {
  SleepOn(std::chrono::nanoseconds(skua_blk_target_prepare_sleep(target_)),
          skua_blk_target_descriptor(target_), ring_ != nullptr ? ring_->descriptor() : -1,
          inbox_.descriptor());
}

}  // namespace skua::blk::serve
