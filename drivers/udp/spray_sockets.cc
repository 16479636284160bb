#include "udp/spray_sockets.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::udp {

std::unique_ptr<Socket> SpraySockets::Open() {
  absl::StatusOr<Socket> socket = Socket::Open(base::IpHost(), service_);
  absl::Status status = socket.status();
  if (status.ok()) status = socket->RefuseArrivals();
  if (status.ok()) status = socket->Bind(0);
  if (status.ok()) return std::make_unique<Socket>(*std::move(socket));
  has_failed_ = true;
  log_(LogLevel::kWarning,
       absl::StrCat("udp: spraying over fewer paths than paths= asks for: ", status.message()));
  return nullptr;
}

}  // namespace skua::udp
