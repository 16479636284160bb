#include "common/device_string.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"

namespace skua::apps {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view Trim(std::string_view text) {
  const absl::string_view rest = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {rest.data(), rest.size()};
}

// A name may hold a '+', unless a kind follows it. A path may, unless a kind and a name do.
bool JoinsRails(std::string_view before, std::string_view after) {
  constexpr std::array kKinds = {"udp", "memif", "packet", "xdp", "pci", "dpdk", "verbs", "ethdev"};
  if (std::ranges::count(kKinds, KindOf(after)) == 0) return false;
  const std::string_view option = before.substr(before.rfind(',') + 1);
  const std::string_view key = Trim(option.substr(0, option.find('=')));
  const bool is_path = key == "key_file" || key == "dir" || key == "eal" || key.starts_with("arg.");
  return !is_path || after.substr(0, after.find_first_of(",+")).find(':') != kNowhere;
}

}  // namespace

std::vector<std::string_view> RailsOf(std::string_view device) {
  std::vector<std::string_view> rails;
  size_t start = 0;
  for (size_t plus = device.find('+'); plus != kNowhere; plus = device.find('+', plus + 1)) {
    if (!JoinsRails(device.substr(start, plus - start), device.substr(plus + 1))) continue;
    rails.push_back(device.substr(start, plus - start));
    start = plus + 1;
  }
  rails.push_back(device.substr(start));
  return rails;
}

std::string_view KindOf(std::string_view device) {
  return Trim(device.substr(0, device.find_first_of(":,+")));
}

std::string_view DeviceNameOf(std::string_view device) {
  const std::string_view rail = RailsOf(device).front();
  const std::string_view head = rail.substr(0, rail.find(','));
  return head.find(':') == kNowhere ? std::string_view() : Trim(head.substr(head.find(':') + 1));
}

std::string_view OptionOf(std::string_view device, std::string_view key) {
  for (std::string_view rail : RailsOf(device)) {
    for (size_t comma = 0; (comma = rail.find(',')) != kNowhere;) {
      rail.remove_prefix(comma + 1);
      const std::string_view option = rail.substr(0, rail.find(','));
      const size_t equals = option.find('=');
      if (equals != kNowhere && Trim(option.substr(0, equals)) == key) {
        return Trim(option.substr(equals + 1));
      }
    }
  }
  return {};
}

}  // namespace skua::apps
