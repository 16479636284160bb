// Two stations with both families, and the frames that pass between them.

#ifndef SKUA_TEST_NET_STATIONS_H_
#define SKUA_TEST_NET_STATIONS_H_

#include <string>
#include <vector>

#include "net/frame.h"
#include "net/interface.h"

namespace skua::net {

using Frame = std::vector<std::byte>;

inline IpHost Host(const char* text) { return IpHost::Parse(text).value_or(IpHost()); }

inline const IpHost kAlice4 = Host("10.0.0.1");
inline const IpHost kBob4 = Host("10.0.0.2");
inline const IpHost kAlice6 = Host("fd00::1");
inline const IpHost kBob6 = Host("fd00::2");
inline const Interface kAlice{.mac = {2, 0, 0, 0, 0, 1},
                              .addresses = {{kAlice4, 24}, {kAlice6, 64}}};
inline const Interface kBob{.mac = {2, 0, 0, 0, 0, 2}, .addresses = {{kBob4, 24}, {kBob6, 64}}};

inline Frame FromHex(const std::string& hex) {
  Frame frame;
  for (size_t at = 0; at < hex.size(); at += 2) {
    frame.push_back(static_cast<std::byte>(std::stoi(hex.substr(at, 2), nullptr, 16)));
  }
  return frame;
}

// The frame that `write` makes, which returns its size.
inline Frame Written(const auto& write) {
  Frame frame(2000);
  frame.resize(write(frame));
  return frame;
}

inline absl::StatusOr<Interface> FromOptions(const std::string& options) {
  Interface interface;
  const absl::Status status =
      interface.ApplyOptions(*link::DeviceSpec::Parse("packet:x," + options));
  if (!status.ok()) return status;
  return interface;
}

}  // namespace skua::net

#endif  // SKUA_TEST_NET_STATIONS_H_
