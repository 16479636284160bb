#include "spdk/target/target.h"

#include <spdk/cpuset.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/device_string.h"

namespace skua::spdk {
namespace {

constexpr uint64_t kRetryPeriodUs = 20'000;

std::optional<absl::Status> DoneIf(bool is_done) {
  return is_done ? std::optional(absl::OkStatus()) : std::nullopt;
}

void Unheard(const absl::Status& /*status*/) {}

}  // namespace

Target::Target(TargetOptions options, spdk_bdev_module* claimant)
    : options_(std::move(options)),
      claimant_(claimant),
      poller_(this, "skua_target_bdevs", kRetryPeriodUs) {}

void Target::Enqueue(Command command, Done done) {
  commands_.emplace_back(std::move(command), std::move(done));
  if (commands_.size() == 1) RunNext();
}

// A command never starts inside its caller, which may be a callback of the bdev that it closes.
void Target::RunNext() {
  RunOn(spdk_get_thread(), [this] {
    const Command command = std::move(commands_.front().first);
    command([this](absl::Status status) {
      const Done done = std::move(commands_.front().second);
      commands_.pop_front();
      if (!commands_.empty()) RunNext();
      done(std::move(status));
    });
  });
}

// Every shard gets the step once before any is waited for.
void Target::WindDownShards(const std::function<bool(Shard&)>& is_done, const Done& done) {
  const auto begin = [is_done](Shard& shard) {
    is_done(shard);
    return absl::OkStatus();
  };
  OnShards(begin, [=, this](const absl::Status& /*begun*/) {
    OnShards([is_done](Shard& shard) { return DoneIf(is_done(shard)); }, done);
  });
}

void Target::OnShards(const Shard::Step& step, const Done& done, size_t first) {
  if (first == shards_.size()) return done(absl::OkStatus());
  shards_[first].Run(step, [=, this](const absl::Status& status) {
    status.ok() ? OnShards(step, done, first + 1) : done(status);
  });
}

void Target::Open(Done done) {
  const auto open = [this](Shard& shard) {
    const auto is_it = [&](const Shard& other) { return &other == &shard; };
    const size_t index = std::find_if(shards_.begin(), shards_.end(), is_it) - shards_.begin();
    return shard.Open({.size = sizeof(skua_blk_target_options),
                       .listen = index == 0 ? options_.listen.c_str() : nullptr,
                       .device = options_.device.empty() ? nullptr : options_.device.c_str(),
                       .log = LogForLibrary,
                       .log_user = const_cast<std::string*>(&options_.name),
                       .peer_timeout_ms = options_.peer_timeout_ms.value_or(0),
                       .shard_index = index,
                       .shard_count = shards_.size() > 1 ? shards_.size() : 0,
                       .first = index == 0 ? nullptr : shards_[0].target()});
  };
  const auto command = [this, open](const Done& end) {
    for (const uint32_t core : options_.cores) {
      spdk_cpuset mask = {};
      spdk_cpuset_set_cpu(&mask, core, true);
      spdk_thread* thread =
          spdk_thread_create(absl::StrCat("skua_", name(), "_", core).c_str(), &mask);
      if (thread == nullptr) return end(absl::ResourceExhaustedError("SPDK gave no thread"));
      shards_.emplace_back(thread);
    }
    OnShards(open, [this, end](const absl::Status& status) {
      char text[SKUA_ADDRESS_TEXT_BYTES];
      if (status.ok()) {
        address_ =
            skua_address_format(skua_blk_target_address(shards_[0].target()), text, sizeof text);
      }
      end(status);
    });
  };
  Enqueue(command, std::move(done));
}

Target::Entry* Target::Find(const std::string& volume) {
  const auto entry = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& other) { return other.options.name == volume; });
  return entry == entries_.end() ? nullptr : &*entry;
}

void Target::Add(VolumeOptions options, bool wait, Done done) {
  const auto command = [this, options = std::move(options), wait](const Done& end) {
    if (Find(options.name) != nullptr) {
      return end(absl::AlreadyExistsError(
          absl::StrCat("the target already has a volume '", options.name, "'")));
    }
    if (options.names_keys() && apps::KeyFileOf(options_.device).empty()) {
      return end(absl::InvalidArgumentError(
          "a volume can name keys only if the target's device has key_file="));
    }
    Entry& entry = entries_.emplace_back(Entry{.options = options});
    Attach(entry, [this, &entry, wait, end](const absl::Status& status) {
      if (status.ok()) return end(status);
      if (wait && absl::IsNotFound(status)) {
        Wait(entry, status);
        return end(absl::OkStatus());
      }
      entries_.pop_back();
      end(status);
    });
  };
  Enqueue(command, std::move(done));
}

void Target::Attach(Entry& entry, const Done& done) {
  auto opened = Export::Open(entry.options, claimant_, [this, &entry] {
    entry.is_removed = true;
    BdevRemoved(entry.options.name);
  });
  if (!opened.ok()) return done(opened.status());
  entry.exported = *std::move(opened);
  entry.is_removed = false;
  OnShards([&entry](Shard& shard) { return shard.Add(*entry.exported); },
           [this, &entry, done](const absl::Status& status) {
             if (status.ok()) return done(status);
             Detach(entry, [done, status](const absl::Status& /*detached*/) { done(status); });
           });
}

void Target::Detach(Entry& entry, const Done& done) {
  WindDownShards([&entry](Shard& shard) { return shard.Remove(entry.options.name); },
                 [&entry, done](const absl::Status& status) {
                   entry.exported.reset();
                   done(status);
                 });
}

void Target::Drop(Entry& entry, const Done& done) {
  Detach(entry, [this, &entry, done](const absl::Status& /*detached*/) {
    entries_.remove_if([&](const Entry& other) { return &other == &entry; });
    ServeIfReady(done);
  });
}

void Target::Remove(std::string volume, Done done) {
  const auto command = [this, volume = std::move(volume)](const Done& end) {
    if (Entry* entry = Find(volume)) return Drop(*entry, end);
    end(absl::NotFoundError(absl::StrCat("the target has no volume '", volume, "'")));
  };
  Enqueue(command, std::move(done));
}

void Target::BdevRemoved(const std::string& volume) {
  if (is_closing_) return;
  const auto command = [this, volume](const Done& end) {
    Entry* entry = Find(volume);
    if (entry == nullptr || !entry->is_removed) return end(absl::OkStatus());
    Log(SKUA_LOG_WARNING, name(), absl::StrCat("the volume '", volume, "' goes with its bdev"));
    Drop(*entry, end);
  };
  Enqueue(command, Unheard);
}

void Target::Wait(Entry& entry, const absl::Status& obstacle) {
  if (entry.obstacle == obstacle.message()) return;
  entry.obstacle = std::string(obstacle.message());
  Log(SKUA_LOG_INFO, name(),
      absl::StrCat("the volume '", entry.options.name, "' waits: ", entry.obstacle));
}

// A bdev that has just appeared may still be claimed by a module that examines it. So every
// obstacle is tried again, and not only its absence.
bool Target::RetryWaiting() {
  if (!commands_.empty()) return false;
  for (Entry& entry : entries_) {
    if (entry.exported || spdk_bdev_get_by_name(entry.options.bdev.c_str()) == nullptr) continue;
    const auto command = [this, &entry](const Done& end) {
      Attach(entry, [this, &entry, end](const absl::Status& status) {
        if (!status.ok()) Wait(entry, status);
        ServeIfReady(end);
      });
    };
    Enqueue(command, Unheard);
  }
  return !commands_.empty();
}

void Target::Start(Done done) {
  const auto command = [this](const Done& end) {
    is_started_ = true;
    ServeIfReady(end);
  };
  Enqueue(command, std::move(done));
}

void Target::ServeIfReady(const Done& done) {
  const auto waits = [](const Entry& entry) { return entry.exported == nullptr; };
  if (is_serving_ || !is_started_ || std::any_of(entries_.begin(), entries_.end(), waits)) {
    return done(absl::OkStatus());
  }
  const auto start = [](Shard& shard) {
    shard.Start();
    return absl::OkStatus();
  };
  OnShards(start, [this, done](const absl::Status& status) {
    is_serving_ = true;
    Log(SKUA_LOG_INFO, name(), "Listening on " + address_);
    done(status);
  });
}

void Target::Close(Done done) {
  is_closing_ = true;
  const auto command = [this](const Done& end) {
    WindDownShards([](Shard& shard) { return shard.Close(); },
                   [this, end](const absl::Status& status) {
                     entries_.clear();
                     end(status);
                   });
  };
  Enqueue(command, std::move(done));
}

void Target::Describe(spdk_json_write_ctx* json) const {
  spdk_json_write_object_begin(json);
  options_.Write(json);
  WriteGiven(json, "address", address_);
  WriteGiven(json, "state", is_serving_ ? "serving" : is_started_ ? "waiting" : "created");
  spdk_json_write_named_uint64(json, "shards", shards_.size());
  spdk_json_write_named_array_begin(json, "volumes");
  for (const Entry& entry : entries_) {
    spdk_json_write_object_begin(json);
    entry.options.Write(json);
    if (entry.exported) {
      const skua_blk_export_options& volume = entry.exported->description();
      spdk_json_write_named_uint64(json, "size_bytes", volume.size_bytes);
      spdk_json_write_named_bool(json, "identified", volume.id != 0);
    } else {
      WriteGiven(json, "waiting", entry.obstacle);
    }
    spdk_json_write_object_end(json);
  }
  spdk_json_write_array_end(json);
  spdk_json_write_object_end(json);
}

// SPDK saves a module's calls before those that create bdevs, so each volume has to wait.
void Target::Save(spdk_json_write_ctx* json) const {
  WriteCall(json, "skua_target_create", [&] { options_.Write(json); });
  for (const Entry& entry : entries_) {
    WriteCall(json, "skua_target_add_volume", [&] {
      WriteGiven(json, "target", name());
      entry.options.Write(json);
      spdk_json_write_named_bool(json, "wait", true);
    });
  }
  if (is_started_) WriteCall(json, "skua_target_start", [&] { WriteGiven(json, "name", name()); });
}

}  // namespace skua::spdk
