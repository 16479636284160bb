#include "os/address.h"

#include <cstring>

namespace skua::os {

std::optional<SocketAddress> SocketAddress::Read(const void* address, size_t size) {
  if (address == nullptr || size < sizeof(sockaddr_in)) return std::nullopt;
  SocketAddress read;
  std::memcpy(read.get(), address, sizeof(sockaddr_in));
  if (read.family() == AF_INET) return read;
  if (read.family() != AF_INET6 || size < sizeof(sockaddr_in6)) return std::nullopt;
  std::memcpy(read.get(), address, sizeof(sockaddr_in6));
  return read;
}

}  // namespace skua::os
