// The volumes of a target, opened once and shared by all its cores.

#ifndef SKUA_APPS_BLK_SERVE_VOLUME_H_
#define SKUA_APPS_BLK_SERVE_VOLUME_H_

#include <skua/blk.h>

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "blk/serve/backing_file.h"
#include "blk/serve/options.h"
#include "blk/serve/ram.h"

namespace skua::blk::serve {

struct Volume {
  // All but the callbacks.
  skua_blk_export_options ExportOptions() const;

  // Such as "1 GiB of disk.img, read-only".
  std::string Describe() const;

  VolumeOptions options;
  bool is_default = false;
  uint64_t id = 0;  // For these two, zero is random.
  uint64_t epoch = 0;
  std::unique_ptr<BackingFile> file;  // One of these two.
  std::unique_ptr<Ram> ram;
};

// The first is the default. Says which disks cannot be identified, and which devices are
// read-only. If it fails, the files are as they were.
absl::StatusOr<std::vector<Volume>> OpenVolumes(const std::vector<VolumeOptions>& wanted);

// For a start that fails later, before any request: undoes what --size did to the files.
void UndoChanges(const std::vector<Volume>& volumes);

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_VOLUME_H_
