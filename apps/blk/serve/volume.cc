#include "blk/serve/volume.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "absl/strings/str_cat.h"
#include "common/output.h"
#include "common/units.h"

namespace skua::blk::serve {
namespace {

std::string IdentityFlag(const VolumeOptions& options) {
  return absl::StrCat("--identity ", options.name, options.name.empty() ? "" : "=", "TEXT");
}

// It comes before the lock, which would blame another program.
absl::Status CheckApart(const VolumeOptions& options, const std::vector<Volume>& others) {
  if (others.empty()) return absl::OkStatus();
  const Descriptor file(open(options.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const std::optional<DiskFacts> facts = file.get() >= 0 ? Examine(file.get()) : std::nullopt;
  for (const Volume& other : others) {
    if (facts && other.file && facts->place.Overlaps(other.file->facts().place)) {
      return absl::InvalidArgumentError(
          absl::StrCat(other.options.Label(), " and ", options.Label(),
                       " are the same disk, or one is a part of the other"));
    }
  }
  return absl::OkStatus();
}

// Such a device may open for writing, and then fail each write.
bool IsReadOnlyDevice(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_block_file(path, ignored)) return false;
  const Descriptor device(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  int is_read_only = 0;
  return device.get() >= 0 && ioctl(device.get(), BLKROGET, &is_read_only) == 0 &&
         is_read_only != 0;
}

absl::Status OpenDisk(Volume& volume, const std::vector<Volume>& others, const OtherUsers& users,
                      uint64_t boot) {
  const VolumeOptions& options = volume.options;
  if (absl::Status status = CheckApart(options, others); !status.ok()) return status;
  const bool is_protected = !options.read_only && IsReadOnlyDevice(options.path);
  if (is_protected) volume.options.read_only = true;
  absl::StatusOr<std::unique_ptr<BackingFile>> file = BackingFile::Open(options, users);
  if (!file.ok()) return file.status();
  if (is_protected)
    apps::Say(options.Label() + " is a read-only device, so it is exported read-only");
  volume.file = *std::move(file);
  const DiskFacts& facts = volume.file->facts();
  volume.id = VolumeId(facts, options.identity, boot);
  if (volume.id == 0) {
    apps::Say(absl::StrCat(options.Label(), " cannot be identified: ", facts.doubt,
                           ". After a restart, initiators will take it for another volume. To "
                           "vouch that it is the same, give ",
                           IdentityFlag(options), ", with the same text each time"));
    return absl::OkStatus();
  }
  const apps::LossRecord record(volume.id);
  volume.epoch = VolumeEpoch(facts, boot, record.losses());
  volume.file->KeepLossesIn(record);
  for (const Volume& other : others) {
    if (other.id != volume.id) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(other.options.Label(), " and ", options.Label(),
                     " have the same identity; if they are two disks, give each its own ",
                     IdentityFlag(options)));
  }
  return absl::OkStatus();
}

uint64_t SizeOf(const Volume& volume) {
  return volume.file ? volume.file->size_bytes() : *volume.options.size_bytes;
}

}  // namespace

skua_blk_export_options Volume::ExportOptions() const {
  const bool has_extents = file ? !file->is_device() : ram->has_extents();
  return {.size = sizeof(skua_blk_export_options),
          .name = options.name.c_str(),
          .id = id,
          .epoch = epoch,
          .size_bytes = SizeOf(*this),
          .block_bytes = file ? file->block_bytes() : 1,
          .flags = (options.read_only ? SKUA_BLK_READ_ONLY : 0) |
                   (has_extents ? SKUA_BLK_HAS_EXTENTS : 0) | (is_default ? SKUA_BLK_DEFAULT : 0),
          .memory = ram ? ram->memory() : nullptr};
}

std::string Volume::Describe() const {
  return absl::StrCat(apps::FormatSize(SizeOf(*this)), " of ", file ? options.path : "RAM",
                      options.read_only ? ", read-only" : "",
                      file && file->is_direct() ? ", direct" : "");
}

absl::StatusOr<std::vector<Volume>> OpenVolumes(const std::vector<VolumeOptions>& wanted) {
  const uint64_t boot = BootNumber();
  std::optional<OtherUsers> users;
  std::vector<Volume> volumes;
  for (const VolumeOptions& options : wanted) {
    Volume volume = {.options = options, .is_default = volumes.empty()};
    absl::Status status;
    if (options.is_ram()) {
      absl::StatusOr<std::unique_ptr<Ram>> ram = Ram::Open(*options.size_bytes);
      status = ram.status();
      if (ram.ok()) volume.ram = *std::move(ram);
    } else {
      if (!users) users.emplace();
      status = OpenDisk(volume, volumes, *users, boot);
    }
    volumes.push_back(std::move(volume));
    if (!status.ok()) {
      UndoChanges(volumes);
      return status;
    }
  }
  return volumes;
}

void UndoChanges(const std::vector<Volume>& volumes) {
  for (const Volume& volume : volumes) {
    if (volume.file) volume.file->UndoChanges();
  }
}

}  // namespace skua::blk::serve
