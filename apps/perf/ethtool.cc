#include "perf/ethtool.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace skua::perf {
namespace {

bool AskEthtool(std::string_view interface, void* command) {
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  request.ifr_data = static_cast<char*>(command);
  const int any_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (any_socket < 0) return false;
  const bool answered = ioctl(any_socket, SIOCETHTOOL, &request) == 0;
  close(any_socket);
  return answered;
}

}  // namespace

std::optional<ethtool_drvinfo> DriverOf(std::string_view interface) {
  ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
  return AskEthtool(interface, &driver) ? std::optional(driver) : std::nullopt;
}

std::optional<int32_t> MegabitsOf(std::string_view interface) {
  ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
  if (!AskEthtool(interface, &settings)) return std::nullopt;
  const auto megabits = static_cast<int32_t>(ethtool_cmd_speed(&settings));
  return megabits > 0 ? std::optional(megabits) : std::nullopt;
}

}  // namespace skua::perf
