#include "block/target/catalog.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::block {
namespace {

constexpr uint64_t kDefaultDepth = 128;

// Empty if there is none.
std::string FaultOf(const std::string& name, const skua_blk_export_options& options) {
  if (!IsVolumeName(name)) return "a name has up to 63 letters, digits and the signs ._-:+@";
  if (name.empty() && (options.flags & SKUA_BLK_DEFAULT) == 0) {
    return "only the default volume may have no name";
  }
  if (options.submit == nullptr) return "it has no submit function";
  if (!std::has_single_bit(options.block_bytes) || options.block_bytes > kMaxBlockBytes) {
    return absl::StrCat("its block size of ", options.block_bytes,
                        " bytes is not a power of two up to 65536");
  }
  if (options.memory != nullptr && options.block_bytes != 1) return "in memory it has no blocks";
  if (options.size_bytes == 0 || options.size_bytes > INT64_MAX) {
    return "its size must be from 1 byte to 8 EiB";
  }
  if (options.size_bytes % options.block_bytes != 0) {
    return absl::StrCat("its ", options.size_bytes, " bytes are not whole blocks of ",
                        options.block_bytes);
  }
  return {};
}

absl::Status Refuse(const std::string& name, const std::string& why) {
  return absl::InvalidArgumentError(absl::StrCat("cannot export the volume '", name, "': ", why));
}

}  // namespace

void Count(const Job& job, VolumeCounters& counters) {
  if (job.status != Status::kOk) {
    ++(job.error != 0 && job.status != Status::kUnsupported ? counters.disk_errors
                                                            : counters.refused);
    return;
  }
  const Command command = job.request.command;
  counters.reads += command == Command::kRead ? 1 : 0;
  counters.read_bytes += command == Command::kRead ? job.request.length : 0;
  counters.writes += command == Command::kWrite ? 1 : 0;
  counters.written_bytes += command == Command::kWrite ? job.request.length : 0;
  counters.flushes += command == Command::kFlush ? 1 : 0;
  counters.discards += command == Command::kDiscard ? 1 : 0;
  counters.extent_queries += command == Command::kExtents ? 1 : 0;
  counters.unaligned += command != Command::kExtents && job.plan.has_edges() ? 1 : 0;
}

std::vector<Reading> ReadingsOf(const Export& volume) {
  const VolumeCounters& counters = volume.counters;
  const auto counter = [](const char* name, const char* meaning, uint64_t value) {
    return Reading{name, meaning, value, /*cumulative=*/true};
  };
  return {counter("reads", "Reads that succeeded", counters.reads),
          counter("read_bytes", "Bytes that were read", counters.read_bytes),
          counter("writes", "Writes that succeeded", counters.writes),
          counter("written_bytes", "Bytes that were written", counters.written_bytes),
          counter("flushes", "Flushes that succeeded", counters.flushes),
          counter("discards", "Discards that succeeded", counters.discards),
          counter("extent_queries", "Requests for extents that succeeded", counters.extent_queries),
          counter("unaligned", "Requests that covered part of a block", counters.unaligned),
          counter("refused", "Requests that were malformed, not allowed or abandoned",
                  counters.refused),
          counter("disk_errors", "Requests that the disk failed", counters.disk_errors),
          counter("disk_time_ns", "The sum of the times that requests spent at the disk",
                  counters.disk_time_ns),
          {"open_requests", "Requests that the target holds", volume.jobs},
          {"at_disk", "Requests that are at the disk", volume.at_host},
          {"buffer_bytes", "Buffers that are in use", volume.held_bytes}};
}

Description DescriptionOf(const Export& volume, bool may_write) {
  const skua_blk_export_options& options = volume.options;
  const uint64_t block_shift = std::countr_zero(options.block_bytes);
  return {options.id, options.size_bytes,
          options.flags | (may_write ? 0 : SKUA_BLK_READ_ONLY) |
              block_shift << Description::kBlockShift};
}

absl::Status Catalog::CheckUnique(const std::string& name,
                                  const skua_blk_export_options& options) const {
  if (all_.size() == SKUA_BLK_MAX_VOLUMES) return Refuse(name, "a target has 1024 at most");
  for (const std::shared_ptr<Export>& other : all_) {
    if (other->name == name) return Refuse(name, "the name is taken");
    if (other->options.id == options.id) {
      return Refuse(name, "'" + other->name + "' has the same identity; is it the same disk?");
    }
  }
  if (default_ != nullptr && (options.flags & SKUA_BLK_DEFAULT) != 0) {
    return Refuse(name, "'" + default_->name + "' is the default volume already");
  }
  return absl::OkStatus();
}

absl::Status Catalog::Add(SharedState& shared, skua_blk_export_options options) {
  auto volume = std::make_shared<Export>();
  const std::string& name = volume->name = options.name != nullptr ? options.name : "";
  if (options.block_bytes == 0) options.block_bytes = 1;
  if (options.depth == 0) options.depth = kDefaultDepth;
  if (options.id == 0) options.flags |= SKUA_BLK_UNIDENTIFIED;
  if (const std::string fault = FaultOf(name, options); !fault.empty()) return Refuse(name, fault);
  if (absl::Status status = CheckUnique(name, options); !status.ok()) return status;
  absl::StatusOr<std::shared_ptr<SharedVolume>> common = shared.Share(name, options);
  if (!common.ok()) return common.status();
  volume->shared = *std::move(common);
  options.id = volume->shared->id;
  options.epoch = volume->shared->epoch;
  volume->options = options;
  all_.push_back(volume);
  by_id_[options.id] = volume;
  if ((options.flags & SKUA_BLK_DEFAULT) != 0) default_ = volume;
  return absl::OkStatus();
}

Export* Catalog::Withdraw(std::string_view name) {
  const auto found = std::ranges::find(all_, name, &Export::name);
  if (found == all_.end()) return nullptr;
  Export& volume = **found;
  volume.is_removed = true;
  volume.shared->is_withdrawn = true;
  by_id_.erase(volume.options.id);
  if (default_ == *found) default_.reset();
  return &volume;
}

void Catalog::Erase(Export& volume) {
  volume.shared.reset();
  all_.erase(std::ranges::find(all_, &volume, &std::shared_ptr<Export>::get));
}

std::vector<ListEntry> Catalog::ListFor(KeyId key) const {
  std::vector<ListEntry> entries;
  for (const std::shared_ptr<Export>& volume : all_) {
    const unsigned rights = volume->is_removed ? 0 : RightsOf(*volume, key);
    if ((rights & SKUA_ACCESS_READ) == 0) continue;
    ListEntry& entry = entries.emplace_back();
    entry.description = DescriptionOf(*volume, (rights & SKUA_ACCESS_WRITE) != 0);
    std::ranges::copy(volume->name, entry.name.begin());
  }
  return entries;
}

}  // namespace skua::block
