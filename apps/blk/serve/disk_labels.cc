#include "blk/serve/disk_labels.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace skua::blk::serve {
namespace {

namespace fs = std::filesystem;

// What firmware and hypervisors put where they have no number, or for the slot and not the disk.
bool IsPlaceholder(const std::string& label) {
  std::string plain = absl::AsciiStrToLower(label);
  std::erase_if(plain, [](char each) { return !absl::ascii_isalnum(each); });
  if (plain.size() < 6 || std::ranges::count_if(plain, absl::ascii_isdigit) < 3) return true;
  // All zeros and the like, but for a type in front or a count at the end.
  if (plain.find_first_not_of(plain[1], 1) >= plain.size() - 1) return true;
  constexpr std::array kStock = {"12345678", "deadbeef", "qm0000", "drivescsi", "drivevirtio"};
  return std::ranges::any_of(kStock,
                             [&](const char* stock) { return absl::StrContains(plain, stock); });
}

std::string Wwid(const fs::path& disk) {
  const std::string own = ReadAttribute(disk / "wwid");
  return own.empty() ? ReadAttribute(disk / "device/wwid") : own;
}

// cryptsetup without LUKS, and kpartx on a device with no UUID, make theirs from a mere name.
bool IsMadeFromName(const std::string& uuid) {
  return (absl::StrContains(uuid, "CRYPT-") && !absl::StrContains(uuid, "CRYPT-LUKS")) ||
         absl::StrContains(uuid, "devnode_");
}

}  // namespace

std::string ReadAttribute(const fs::path& path) {
  // Reading an attribute that the device lacks can fail, which this turns into an empty line.
  std::string line;
  std::getline(std::ifstream(path), line);
  absl::StripAsciiWhitespace(&line);
  return line;
}

std::string WorldWideLabel(const fs::path& disk) {
  if (const std::string uuid = ReadAttribute(disk / "dm/uuid"); !uuid.empty()) {
    return IsMadeFromName(uuid) || uuid.size() < 16 ? "" : "dm " + uuid;
  }
  if (const std::string uuid = ReadAttribute(disk / "md/uuid"); !uuid.empty()) {
    return IsPlaceholder(uuid) ? "" : "md " + uuid;
  }
  const std::string wwid = Wwid(disk);
  const bool is_assigned =
      wwid.starts_with("naa.") || wwid.starts_with("eui.") || wwid.starts_with("uuid.");
  return is_assigned && !IsPlaceholder(wwid.substr(wwid.find('.'))) ? "wwid " + wwid : "";
}

std::string SerialLabel(const fs::path& disk) {
  std::string serial = ReadAttribute(disk / "serial");
  if (serial.empty()) serial = ReadAttribute(disk / "device/serial");
  // This kind is the vendor, the model and the serial number, with spaces between.
  if (const std::string wwid = Wwid(disk); serial.empty() && wwid.starts_with("t10.")) {
    serial = wwid.substr(wwid.rfind(' ') + 1);
  }
  if (IsPlaceholder(serial)) return "";
  return absl::StrCat("serial ", serial, " model ", ReadAttribute(disk / "device/model"),
                      " namespace ", ReadAttribute(disk / "nsid"));
}

std::string PartitionLabel(const fs::path& root, const fs::path& partition) {
  std::string uuid;
  std::ifstream events(partition / "uevent");
  for (std::string line; std::getline(events, line);) {
    if (line.starts_with("PARTUUID=")) uuid = line.substr(line.find('=') + 1);
  }
  // An older kernel leaves it to udev.
  std::error_code ignored;
  for (const auto& link : fs::directory_iterator(root / "dev/disk/by-partuuid", ignored)) {
    if (uuid.empty() && fs::read_symlink(link, ignored).filename() == partition.filename()) {
      uuid = link.path().filename();
    }
  }
  // An MBR has only 32 bits, which images share.
  return uuid.size() == 36 && !IsPlaceholder(uuid) ? "partition " + absl::AsciiStrToLower(uuid)
                                                   : "";
}

}  // namespace skua::blk::serve
