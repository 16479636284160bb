#include "spdk/bdev/disk.h"

#include <spdk/string.h>
#include <spdk/uuid.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spdk/bdev/channel.h"
#include "spdk/reactor.h"

namespace skua::spdk {
namespace {

struct Disk {
  RemoteVolume volume;
  spdk_bdev bdev = {};
};

Disk& DiskAt(void* context) { return *static_cast<Disk*>(context); }

// The same on every host, and another for other contents. Version 8 leaves the layout to us.
spdk_uuid UuidOf(uint64_t volume_id) {
  spdk_uuid uuid;
  if (volume_id == 0) {  // Every block device of a target of version 0.1.0 has it.
    spdk_uuid_generate(&uuid);
    return uuid;
  }
  const std::string id = IdText(volume_id);
  const std::string text = absl::StrCat("736b7561-", id.substr(0, 4), "-8000-8000-", id.substr(4));
  spdk_uuid_parse(&uuid, text.c_str());
  return uuid;
}

// By the time that the message arrives, the bdev may be gone, and another may have its name.
void RemoveLater(spdk_bdev_module* module, const std::string& name, const spdk_uuid& uuid) {
  RunOn(spdk_thread_get_app_thread(), [=] {
    const spdk_bdev* bdev = spdk_bdev_get_by_name(name.c_str());
    if (bdev == nullptr || spdk_uuid_compare(&bdev->uuid, &uuid) != 0) return;
    spdk_bdev_unregister_by_name(name.c_str(), module, nullptr, nullptr);
  });
}

int CreateChannel(void* disk, void* memory) {
  RemoteVolume& shared = DiskAt(disk).volume;
  absl::StatusOr<Initiator> initiator = shared.remote.Open();
  if (!initiator.ok()) {
    Log(SKUA_LOG_ERROR, shared.remote.name, std::string(initiator.status().message()));
    return -EIO;
  }
  skua_blk_volume* volume = nullptr;
  if (const skua_error error = skua_blk_volume_open(initiator->get(), &shared.info, &volume)) {
    Log(SKUA_LOG_ERROR, shared.remote.name, skua_describe(error));
    return -EIO;
  }
  new (memory) Channel(shared, *std::move(initiator), volume);
  return 0;
}

void DestroyChannel(void* /*disk*/, void* memory) { static_cast<Channel*>(memory)->~Channel(); }

// A write that was given up could still land after a later one. So a reset ends nothing, and waits
// for what is open. The bdev layer lets no more in meanwhile.
void ResetDisk(spdk_bdev_io* io) {
  spdk_for_each_channel(
      io->bdev->ctxt,
      [](spdk_io_channel_iter* iteration) {
        Channel::Of(spdk_io_channel_iter_get_channel(iteration)).ContinueWhenDrained(iteration);
      },
      io,
      [](spdk_io_channel_iter* iteration, int /*status*/) {
        spdk_bdev_io_complete(static_cast<spdk_bdev_io*>(spdk_io_channel_iter_get_ctx(iteration)),
                              SPDK_BDEV_IO_STATUS_SUCCESS);
      });
}

void SubmitToDisk(spdk_io_channel* channel, spdk_bdev_io* io) {
  if (io->type == SPDK_BDEV_IO_TYPE_RESET) return ResetDisk(io);
  Channel::Of(channel).Submit(io);
}

bool DiskSupports(void* disk, spdk_bdev_io_type type) {
  const uint64_t flags = DiskAt(disk).volume.info.flags;
  switch (type) {
    case SPDK_BDEV_IO_TYPE_READ:
    case SPDK_BDEV_IO_TYPE_FLUSH:
    case SPDK_BDEV_IO_TYPE_RESET:
      return true;
    case SPDK_BDEV_IO_TYPE_WRITE:
    case SPDK_BDEV_IO_TYPE_UNMAP:
    case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
      return (flags & SKUA_BLK_READ_ONLY) == 0;
    case SPDK_BDEV_IO_TYPE_SEEK_DATA:
    case SPDK_BDEV_IO_TYPE_SEEK_HOLE:
      return (flags & SKUA_BLK_HAS_EXTENTS) != 0;
    default:
      return false;
  }
}

int DescribeDisk(void* disk, spdk_json_write_ctx* json) {
  const RemoteVolume& volume = DiskAt(disk).volume;
  spdk_json_write_named_object_begin(json, "skua");
  volume.remote.Write(json);
  WriteGiven(json, "id", IdText(volume.info.id));
  spdk_json_write_named_bool(json, "identified", (volume.info.flags & SKUA_BLK_UNIDENTIFIED) == 0);
  spdk_json_write_named_bool(json, "read_only", (volume.info.flags & SKUA_BLK_READ_ONLY) != 0);
  return spdk_json_write_object_end(json);
}

void SaveDisk(spdk_bdev* bdev, spdk_json_write_ctx* json) {
  WriteCall(json, "bdev_skua_create", [&] { DiskAt(bdev->ctxt).volume.remote.Write(json); });
}

int DestroyDisk(void* disk) {
  spdk_io_device_unregister(disk, [](void* unused) {
    const std::unique_ptr<Disk> owned(&DiskAt(unused));
    spdk_bdev_destruct_done(&owned->bdev, 0);
  });
  return 1;  // It ends later.
}

constexpr spdk_bdev_fn_table kDiskFunctions = {.destruct = DestroyDisk,
                                               .submit_request = SubmitToDisk,
                                               .io_type_supported = DiskSupports,
                                               .get_io_channel = spdk_get_io_channel,
                                               .dump_info_json = DescribeDisk,
                                               .write_config_json = SaveDisk};

}  // namespace

absl::Status RegisterDisk(spdk_bdev_module* module, const Remote& remote,
                          const skua_blk_volume_info& info) {
  const auto native_bytes =
      static_cast<uint32_t>(std::clamp<uint64_t>(info.block_bytes, 512, 65536));
  const uint32_t block_bytes = remote.block_size.value_or(native_bytes);
  if (info.size_bytes < block_bytes) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the volume has ", info.size_bytes, " bytes, which is less than a block of ", block_bytes));
  }
  const spdk_uuid uuid = UuidOf(info.id);
  char alias[SPDK_UUID_STRING_LEN];
  spdk_uuid_fmt_lower(alias, sizeof alias, &uuid);
  if (const spdk_bdev* twin = spdk_bdev_get_by_name(alias)) {
    return absl::AlreadyExistsError(
        absl::StrCat("that volume is already the bdev '", twin->name, "'"));
  }

  auto* disk = new Disk{
      {remote, info, [module, name = remote.name, uuid] { RemoveLater(module, name, uuid); }}};
  spdk_bdev& bdev = disk->bdev;
  bdev.ctxt = disk;
  bdev.name = const_cast<char*>(disk->volume.remote.name.c_str());
  bdev.product_name = const_cast<char*>(kDiskProduct);
  bdev.write_cache = 1;
  bdev.blocklen = block_bytes;
  bdev.phys_blocklen = std::max(block_bytes, native_bytes);
  bdev.blockcnt = info.size_bytes / block_bytes;
  bdev.uuid = uuid;
  bdev.module = module;
  bdev.fn_table = &kDiskFunctions;

  spdk_io_device_register(disk, CreateChannel, DestroyChannel, sizeof(Channel), bdev.name);
  const int error = spdk_bdev_register(&bdev);
  if (error == 0) return absl::OkStatus();
  spdk_io_device_unregister(disk, [](void* unused) { delete &DiskAt(unused); });
  return absl::FailedPreconditionError(
      absl::StrCat("SPDK did not register '", remote.name, "': ", spdk_strerror(-error)));
}

}  // namespace skua::spdk
