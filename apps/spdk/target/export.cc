#include "spdk/target/export.h"

#include <spdk/string.h>
#include <spdk/uuid.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "spdk/bdev/disk.h"
#include "spdk/reactor.h"

namespace skua::spdk {
namespace {

// What is known of a kind of bdev, beyond what the bdev layer says. Of any other kind, nothing is
// assumed: its UUID may come from a configuration file, or from a bdev in RAM beneath it.
struct Kind {
  std::string_view product;
  bool is_volatile = false;
  bool stores_uuid = false;      // With the contents.
  bool kernel_caches = false;    // Unflushed writes outlive this process, but not the machine.
  bool unmaps_to_zeros = false;  // Where writing zeros would not free the space.
  bool holes_are_zeros = false;  // Not so for a logical volume: a clone reads them from its parent.
};

constexpr Kind kKinds[] = {
    {.product = "Malloc disk", .is_volatile = true},
    {.product = "Null disk", .is_volatile = true},
    {.product = "NVMe disk", .stores_uuid = true},
    {.product = "Logical Volume", .stores_uuid = true},
    {.product = "AIO disk", .kernel_caches = true, .unmaps_to_zeros = true},
    {.product = kDiskProduct, .holes_are_zeros = true},
};

Kind KindOf(const spdk_bdev* bdev) {
  for (const Kind& kind : kKinds) {
    if (kind.product == spdk_bdev_get_product_name(bdev)) return kind;
  }
  return {};
}

uint64_t IdOf(const spdk_uuid& uuid) {
  char text[SPDK_UUID_STRING_LEN];
  spdk_uuid_fmt_lower(text, sizeof text, &uuid);
  return skua_blk_id(text, sizeof text - 1);
}

// Every shard must give the same one, so it is not left to the library.
uint64_t EpochOf(const std::optional<apps::LossRecord>& losses) {
  if (std::string boot; losses && std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) {
    return skua_blk_id(boot.data(), boot.size()) + losses->losses();
  }
  spdk_uuid random;
  spdk_uuid_generate(&random);
  return IdOf(random);
}

absl::Status CheckFormat(const spdk_bdev* bdev) {
  const auto refuse = [&](const auto&... why) {
    return absl::FailedPreconditionError(
        absl::StrCat("the bdev '", spdk_bdev_get_name(bdev), "' ", why...));
  };
  if (const uint32_t bytes = spdk_bdev_get_md_size(bdev); bytes != 0) {
    return refuse("has ", bytes, " bytes of metadata for each block, which Skua does not carry");
  }
  if (const uint32_t bytes = spdk_bdev_get_block_size(bdev);
      !std::has_single_bit(bytes) || bytes > 65536) {
    return refuse("has blocks of ", bytes, " bytes, and Skua needs a power of two up to 65536");
  }
  if (spdk_bdev_is_zoned(bdev)) return refuse("is zoned, and a volume is written anywhere");
  if (const uint32_t blocks = spdk_bdev_get_write_unit_size(bdev); blocks > 1) {
    return refuse("writes only ", blocks, " blocks at a time, and a volume is written anywhere");
  }
  return absl::OkStatus();
}

VolumeOptions::Keys ReadKeys(Parameters& parameters, const std::string& name) {
  const auto texts = parameters.Texts(name);
  if (!texts) return std::nullopt;
  std::vector<uint64_t> ids;
  for (const std::string& text : *texts) {
    if (text.size() != 16 || !absl::SimpleHexAtoi(text, &ids.emplace_back())) {
      parameters.Refuse(name, "takes ids of 16 hex digits, as `skua-info keys FILE` prints them");
    }
  }
  return ids;
}

void WriteKeys(spdk_json_write_ctx* json, const char* name, const VolumeOptions::Keys& keys) {
  if (!keys) return;
  spdk_json_write_named_array_begin(json, name);
  for (const uint64_t id : *keys) spdk_json_write_string(json, IdText(id).c_str());
  spdk_json_write_array_end(json);
}

}  // namespace

VolumeOptions VolumeOptions::Read(Parameters& parameters) {
  return {.name = parameters.Required("name"),
          .bdev = parameters.Required("bdev"),
          .identity = parameters.Text("identity"),
          .is_default = parameters.Flag("default"),
          .read_only = parameters.Flag("read_only"),
          .holes_are_zeros = parameters.Flag("holes_are_zeros"),
          .read_keys = ReadKeys(parameters, "read_keys"),
          .write_keys = ReadKeys(parameters, "write_keys")};
}

void VolumeOptions::Write(spdk_json_write_ctx* json) const {
  WriteGiven(json, "name", name);
  WriteGiven(json, "bdev", bdev);
  WriteGiven(json, "identity", identity);
  spdk_json_write_named_bool(json, "default", is_default);
  spdk_json_write_named_bool(json, "read_only", read_only);
  spdk_json_write_named_bool(json, "holes_are_zeros", holes_are_zeros);
  WriteKeys(json, "read_keys", read_keys);
  WriteKeys(json, "write_keys", write_keys);
}

unsigned VolumeOptions::AccessOf(uint64_t key_id) const {
  const auto has = [&](const Keys& keys) {
    return keys && std::find(keys->begin(), keys->end(), key_id) != keys->end();
  };
  if (!names_keys() || has(write_keys)) return SKUA_ACCESS_READ | SKUA_ACCESS_WRITE;
  return has(read_keys) ? SKUA_ACCESS_READ : 0;
}

Export::Export(VolumeOptions options, std::function<void()> removed)
    : options_(std::move(options)), removed_(std::move(removed)) {}

// This also gives up the claim.
Export::~Export() {
  if (descriptor_ != nullptr) spdk_bdev_close(descriptor_);
}

absl::StatusOr<std::unique_ptr<Export>> Export::Open(const VolumeOptions& options,
                                                     spdk_bdev_module* claimant,
                                                     std::function<void()> removed) {
  const std::string subject = absl::StrCat("bdev '", options.bdev, "'");
  spdk_bdev* bdev = spdk_bdev_get_by_name(options.bdev.c_str());
  if (bdev == nullptr) return absl::NotFoundError("there is no " + subject);

  const auto on_event = [](spdk_bdev_event_type type, spdk_bdev* /*bdev*/, void* self) {
    const Export& exported = *static_cast<Export*>(self);
    if (type == SPDK_BDEV_EVENT_REMOVE) exported.removed_();
    if (type == SPDK_BDEV_EVENT_RESIZE) {
      Log(SKUA_LOG_INFO, exported.options_.name,
          "its bdev has a new size, which the volume takes when it is added again");
    }
  };
  std::unique_ptr<Export> exported(new Export(options, std::move(removed)));
  const bool writable =
      !options.read_only && spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_WRITE);
  if (absl::Status fit = exported->Describe(bdev, writable); !fit.ok()) return fit;
  int error = spdk_bdev_open_ext(options.bdev.c_str(), writable, on_event, exported.get(),
                                 &exported->descriptor_);
  if (error == 0) {
    error = spdk_bdev_module_claim_bdev_desc(
        exported->descriptor_,
        writable ? SPDK_BDEV_CLAIM_READ_MANY_WRITE_ONE : SPDK_BDEV_CLAIM_READ_MANY_WRITE_NONE,
        nullptr, claimant);
  }
  if (error == 0) return exported;
  return absl::FailedPreconditionError(
      error == -EPERM ? absl::StrCat("the ", subject, " is claimed, or open for writing, elsewhere")
                      : absl::StrCat("cannot open the ", subject, ": ", spdk_strerror(-error)));
}

absl::Status Export::Describe(spdk_bdev* bdev, bool writable) {
  if (absl::Status format = CheckFormat(bdev); !format.ok()) return format;
  const auto supports = [&](spdk_bdev_io_type type) {
    return spdk_bdev_io_type_supported(bdev, type);
  };
  const Kind kind = KindOf(bdev);
  uint64_t id = kind.stores_uuid ? IdOf(*spdk_bdev_get_uuid(bdev)) : 0;
  if (!options_.identity.empty()) {
    if (kind.is_volatile) {
      return absl::InvalidArgumentError(
          absl::StrCat("the bdev '", options_.bdev,
                       "' is empty after each restart, so it can have no identity"));
    }
    const std::string both = (id != 0 ? IdText(id) : "") + options_.identity;
    id = skua_blk_id(both.data(), both.size());
  } else if (id == 0 && !kind.is_volatile) {
    Log(SKUA_LOG_WARNING, options_.name,
        absl::StrCat("nothing proves which disk the bdev '", options_.bdev,
                     "' is, so after a restart initiators take it for another volume. To vouch "
                     "for it, give the volume an \"identity\""));
  }
  if (kind.kernel_caches && id != 0) losses_.emplace(id);
  flushes_in_turn_ = kind.kernel_caches;
  const bool seeks = supports(SPDK_BDEV_IO_TYPE_SEEK_DATA) && supports(SPDK_BDEV_IO_TYPE_SEEK_HOLE);
  description_ = {.size = sizeof description_,
                  .name = options_.name.c_str(),
                  .id = id,
                  .epoch = EpochOf(losses_),
                  .size_bytes = spdk_bdev_get_num_blocks(bdev) * spdk_bdev_get_block_size(bdev),
                  .block_bytes = spdk_bdev_get_block_size(bdev),
                  .flags = (writable ? 0 : SKUA_BLK_READ_ONLY) |
                           (seeks ? SKUA_BLK_HAS_EXTENTS : 0) |
                           (options_.is_default ? SKUA_BLK_DEFAULT : 0)};
  flushes_ = writable && supports(SPDK_BDEV_IO_TYPE_FLUSH);
  unmaps_to_zeros_ = kind.unmaps_to_zeros && supports(SPDK_BDEV_IO_TYPE_UNMAP);
  hole_flags_ = SKUA_BLK_EXTENT_HOLE |
                (kind.holes_are_zeros || options_.holes_are_zeros ? SKUA_BLK_EXTENT_ZERO : 0);
  return absl::OkStatus();
}

void Export::NoteFailedFlush() {
  if (has_failed_flush_.exchange(true)) return;
  Log(SKUA_LOG_ERROR, options_.name,
      "its bdev failed a flush, so every flush fails until the volume is removed and added again");
  if (const absl::Status status = losses_ ? losses_->Add() : absl::OkStatus(); !status.ok()) {
    Log(SKUA_LOG_ERROR, options_.name,
        absl::StrCat(status.message(), ", so initiators will not hear of the loss after that"));
  }
}

}  // namespace skua::spdk
