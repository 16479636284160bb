// The volumes that a command line asks for. Nothing here touches a file.

#ifndef SKUA_APPS_BLK_SERVE_OPTIONS_H_
#define SKUA_APPS_BLK_SERVE_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/command_line.h"

namespace skua::blk::serve {

struct VolumeOptions {
  bool is_ram() const { return path.empty(); }

  // For messages: "disk.img", or "the volume db (disk.img)".
  std::string Label() const;

  std::string name;  // Empty for that of --file or a plain --ram.
  std::string path;
  std::optional<uint64_t> size_bytes;  // Creates or extends a file. Never shrinks it.
  std::string identity;
  bool read_only = false;
  bool direct = false;
};

class VolumeFlags {
 public:
  // This object must outlive the parse.
  void AddTo(apps::CommandLine& line);

  // The default volume is first. Flags may have come in any order.
  absl::StatusOr<std::vector<VolumeOptions>> Resolve() const;

 private:
  absl::Status AddNamed(VolumeOptions volume);
  absl::Status TakeVolume(std::string_view text);
  absl::Status TakeRam(std::string_view text);

  std::string file_;
  std::optional<uint64_t> ram_bytes_;
  int plain_rams_ = 0;
  std::vector<VolumeOptions> named_;
  bool all_read_only_ = false;
  bool all_direct_ = false;
  std::vector<std::string> sizes_;
  std::vector<std::string> identities_;
  std::vector<std::string> read_only_;
  std::vector<std::string> direct_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_OPTIONS_H_
