#include "blk/serve/options.h"

#include <skua/blk.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace skua::blk::serve {
namespace {

using Volumes = std::vector<VolumeOptions>;

template <typename... Parts>
absl::Status Mistake(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// A name has no '=', so all that follows the first is the value.
std::pair<std::string, std::string> SplitName(std::string_view text) {
  const size_t equals = text.find('=');
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

bool HasName(std::string_view text) { return text.find('=') != std::string_view::npos; }

bool IsName(const std::string& name) {
  return !name.empty() && name.size() < SKUA_BLK_NAME_BYTES &&
         std::ranges::all_of(name, [](char each) {
           return absl::ascii_isalnum(each) ||
                  std::string_view("._-:+@").find(each) != std::string_view::npos;
         });
}

apps::Setter AppendTo(std::vector<std::string>& texts) {
  return [&texts](std::string_view text) {
    texts.emplace_back(text);
    return absl::OkStatus();
  };
}

absl::StatusOr<VolumeOptions*> Named(Volumes& volumes, const char* flag, const std::string& name) {
  const auto found = std::ranges::find(volumes, name, &VolumeOptions::name);
  if (found == volumes.end()) return Mistake(flag, ": no volume has the name '", name, "'");
  return &*found;
}

// Takes the name off `text`. With none, it is for the volume that has no name, or the only one.
absl::StatusOr<VolumeOptions*> Addressee(Volumes& volumes, const char* flag, std::string& text) {
  const bool is_alone = volumes.size() == 1;
  const bool is_nameless = volumes.front().name.empty();
  if (HasName(text) && !(is_alone && is_nameless)) {
    std::string name;
    std::tie(name, text) = SplitName(text);
    return Named(volumes, flag, name);
  }
  if (is_alone || is_nameless) return &volumes.front();
  return Mistake("there are several volumes, so write ", flag, " NAME=", text);
}

// A plain size replaces an earlier plain one. With a name on either, two are a mistake.
absl::Status SetSizes(Volumes& volumes, const std::vector<std::string>& texts) {
  int plain_sizes = 0;
  for (std::string text : texts) {
    const bool is_plain = !HasName(text);
    const absl::StatusOr<VolumeOptions*> found = Addressee(volumes, "--size", text);
    if (!found.ok()) return found.status();
    VolumeOptions& volume = **found;
    if (volume.is_ram()) return Mistake("--size goes with --file or --volume, not with --ram");
    if (volume.size_bytes && !(is_plain && plain_sizes > 0)) {
      return Mistake("--size: ", volume.Label(), " has two");
    }
    if (is_plain && ++plain_sizes == 2) apps::WarnOfRepeat("--size");
    const absl::StatusOr<uint64_t> bytes = apps::ParseSize(text);
    if (!bytes.ok()) return Mistake("--size: ", bytes.status().message());
    volume.size_bytes = *bytes;
  }
  for (const VolumeOptions& volume : volumes) {
    if (volume.size_bytes != 0U) continue;
    return Mistake(volume.is_ram() ? "--ram" : "--size", ": the size must be more than zero");
  }
  return absl::OkStatus();
}

absl::Status SetIdentity(Volumes& volumes, std::string text) {
  const std::string whole = text;
  const absl::StatusOr<VolumeOptions*> found = Addressee(volumes, "--identity", text);
  if (!found.ok() && HasName(whole)) {
    return Mistake(
        found.status().message(), "; if that is a part of the text, write --identity ",
        volumes.size() == 1 ? volumes.front().name : "NAME", "=", whole,
        volumes.front().name.empty() ? ", with NAME empty for the volume of --file" : "");
  }
  if (!found.ok()) return found.status();
  VolumeOptions& volume = **found;
  if (text.empty()) return Mistake("--identity: the text is empty");
  if (volume.is_ram()) return Mistake("--identity: RAM is lost at exit, so it can have none");
  if (!volume.identity.empty()) return Mistake("--identity: ", volume.Label(), " has two");
  volume.identity = text;
  return absl::OkStatus();
}

}  // namespace

std::string VolumeOptions::Label() const {
  const std::string what = is_ram() ? "RAM" : path;
  return name.empty() ? what : absl::StrCat("the volume ", name, " (", what, ")");
}

void VolumeFlags::AddTo(apps::CommandLine& line) {
  line.AddRepeatable("volume", "NAME=PATH",
                     "Export this file or block device by that name. Repeat it for more.\n"
                     "The first is the default, unless a volume has no name",
                     [this](std::string_view text) { return TakeVolume(text); });
  line.Add("file", "PATH", "Export this file or block device, with no name", apps::Into(file_));
  line.AddRepeatable("ram", "[NAME=]SIZE", "Export this much memory, which is lost at exit",
                     [this](std::string_view text) { return TakeRam(text); });
  line.AddRepeatable("size", "[NAME=]SIZE", "Create the file, or extend it, to this size",
                     AppendTo(sizes_));
  line.AddRepeatable("identity", "[NAME=]TEXT",
                     "Vouch that a disk which the system cannot identify is the same\n"
                     "whenever this text is. It never hides a change that the system sees",
                     AppendTo(identities_));
  line.AddSwitch("read-only", "Refuse writes and discards, on every volume", all_read_only_);
  line.AddRepeatable("read-only-volume", "NAME", "The same for one volume", AppendTo(read_only_));
  line.AddSwitch("direct", "Bypass the page cache with O_DIRECT, on every volume", all_direct_);
  line.AddRepeatable("direct-volume", "NAME", "The same for one volume", AppendTo(direct_));
}

absl::Status VolumeFlags::AddNamed(VolumeOptions volume) {
  if (!IsName(volume.name)) {
    return Mistake("'", volume.name, "' is no name: use 1 to 63 letters, digits and signs ._-:+@");
  }
  if (std::ranges::count(named_, volume.name, &VolumeOptions::name) != 0) {
    return Mistake("two volumes have the name '", volume.name, "'");
  }
  named_.push_back(std::move(volume));
  return absl::OkStatus();
}

absl::Status VolumeFlags::TakeVolume(std::string_view text) {
  if (!HasName(text)) return Mistake("'", std::string(text), "' is not NAME=PATH");
  const auto [name, path] = SplitName(text);
  if (path.empty()) return Mistake("the volume '", name, "' has no path");
  return AddNamed({.name = name, .path = path});
}

absl::Status VolumeFlags::TakeRam(std::string_view text) {
  if (!HasName(text)) {
    if (++plain_rams_ == 2) apps::WarnOfRepeat("--ram with no name");
    return apps::Into(ram_bytes_, apps::ParseSize)(text);
  }
  const auto [name, size] = SplitName(text);
  const absl::StatusOr<uint64_t> bytes = apps::ParseSize(size);
  return bytes.ok() ? AddNamed({.name = name, .size_bytes = *bytes}) : bytes.status();
}

absl::StatusOr<Volumes> VolumeFlags::Resolve() const {
  Volumes volumes = named_;
  if (!file_.empty() && ram_bytes_) {
    return Mistake("exactly one of --file PATH and --ram SIZE can be the volume with no name");
  }
  if (!file_.empty() || ram_bytes_) {
    volumes.insert(volumes.begin(), {.path = file_, .size_bytes = ram_bytes_});
  }
  if (volumes.empty()) {
    return Mistake("a volume is needed: give --volume NAME=PATH, --file PATH or --ram SIZE");
  }
  if (volumes.size() > SKUA_BLK_MAX_VOLUMES) return Mistake("a target has 1024 volumes at most");

  for (VolumeOptions& volume : volumes) {
    volume.read_only = all_read_only_;
    volume.direct = all_direct_ && !volume.is_ram();
  }
  if (absl::Status status = SetSizes(volumes, sizes_); !status.ok()) return status;
  for (const std::string& text : identities_) {
    if (absl::Status status = SetIdentity(volumes, text); !status.ok()) return status;
  }
  for (const std::string& name : read_only_) {
    const absl::StatusOr<VolumeOptions*> volume = Named(volumes, "--read-only-volume", name);
    if (!volume.ok()) return volume.status();
    (*volume)->read_only = true;
  }
  for (const std::string& name : direct_) {
    const absl::StatusOr<VolumeOptions*> volume = Named(volumes, "--direct-volume", name);
    if (!volume.ok()) return volume.status();
    if ((*volume)->is_ram()) return Mistake("--direct-volume: ", name, " is RAM");
    (*volume)->direct = true;
  }
  return volumes;
}

}  // namespace skua::blk::serve
