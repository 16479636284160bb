// A Skua volume as an SPDK bdev. The bdev layer owns it, until it is unregistered.

#ifndef SKUA_APPS_SPDK_BDEV_DISK_H_
#define SKUA_APPS_SPDK_BDEV_DISK_H_

#include <skua/blk.h>
#include <spdk/bdev_module.h>

#include "absl/status/status.h"
#include "spdk/bdev/remote.h"

namespace skua::spdk {

inline constexpr char kDiskProduct[] = "Skua volume";

// On the application thread. `info` is what the target has said of the volume.
absl::Status RegisterDisk(spdk_bdev_module* module, const Remote& remote,
                          const skua_blk_volume_info& info);

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_BDEV_DISK_H_
