#include "dpdk/port_range.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "os/descriptor.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Empty if this process is not shown the setting.
absl::StatusOr<std::string> ReadIpSetting(const std::string& name) {
  const os::Descriptor file(open(("/proc/sys/net/ipv4/" + name).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() && (errno == ENOENT || errno == EACCES || errno == EPERM)) return "";
  if (!file.valid()) return os::SystemError("read net.ipv4." + name, errno);
  // The kernel gives a list only to a first read, which must therefore have room for all of it.
  for (std::string text(256, '\0');; text.resize(8 * text.size())) {
    const ssize_t size = TEMP_FAILURE_RETRY(pread(file.get(), text.data(), text.size(), 0));
    if (size < 0) return os::SystemError("read net.ipv4." + name, errno);
    if (std::cmp_less(size, text.size())) return text.substr(0, size);
  }
}

// "A", or "A" and "B" with blanks or a dash between them.
bool ReadPorts(const std::string& text, uint32_t& first, uint32_t& last) {
  const std::vector<std::string> ends =
      absl::StrSplit(text, absl::ByAnyChar("- \t\n"), absl::SkipEmpty());
  uint32_t low = 0;
  uint32_t high = 0;
  if (ends.empty() || !absl::SimpleAtoi(ends.front(), &low) ||
      !absl::SimpleAtoi(ends.back(), &high) || low > high || high > UINT16_MAX) {
    return false;
  }
  first = low;
  last = high;
  return true;
}

}  // namespace

absl::StatusOr<PortRange> PortRange::OfKernel() {
  const absl::StatusOr<std::string> range = ReadIpSetting("ip_local_port_range");
  if (!range.ok()) return range.status();
  const absl::StatusOr<std::string> reserved = ReadIpSetting("ip_local_reserved_ports");
  if (!reserved.ok()) return reserved.status();
  return PortRange(*range, *reserved);
}

PortRange::PortRange(std::string_view range, std::string_view reserved) {
  ReadPorts(std::string(range), first_, last_);
  reserved_.set(0);
  const std::vector<std::string> items = absl::StrSplit(std::string(reserved), ',');
  for (const std::string& item : items) {
    uint32_t first = 0;
    uint32_t last = 0;
    if (!ReadPorts(item, first, last)) continue;
    for (uint32_t port = first; port <= last; ++port) reserved_.set(port);
  }
}

absl::Status PortRange::UsedUp() const {
  return absl::ResourceExhaustedError(
      absl::StrCat("no port is free: all from ", first_, " to ", last_,
                   " are in use or reserved; widen net.ipv4.ip_local_port_range, or name a port"));
}

}  // namespace skua::dpdk
