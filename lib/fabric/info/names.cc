#include "fabric/info/names.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <rdma/fabric.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace skua::fabric {
namespace {

constexpr const char* kScheme = "fi_sockaddr_in://";

sockaddr_in ToSocketAddress(Address address) {
  return {.sin_family = AF_INET,
          .sin_port = htons(address.port()),
          .sin_addr = {htonl(address.ipv4())}};
}

std::optional<uint16_t> ParsePort(absl::string_view text) {
  uint32_t port = 0;
  if (!absl::SimpleAtoi(text, &port) || port > UINT16_MAX) return std::nullopt;
  return static_cast<uint16_t>(port);
}

std::optional<Address> ParseStringName(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, kScheme) && !absl::ConsumePrefix(&text, "fi_sockaddr://")) {
    return std::nullopt;
  }
  const size_t colon = text.find(':');
  const std::optional<uint16_t> port =
      colon == absl::string_view::npos ? 0 : ParsePort(text.substr(colon + 1));
  const std::string host(text.substr(0, colon));
  in_addr number{};
  if (!port || (!host.empty() && inet_pton(AF_INET, host.c_str(), &number) != 1)) {
    return std::nullopt;
  }
  return Address::FromIpv4(ntohl(number.s_addr), *port);
}

}  // namespace

std::string EncodeName(uint32_t format, Address address) {
  if (format == FI_ADDR_STR) return kScheme + address.ToString() + '\0';
  const sockaddr_in name = ToSocketAddress(address);
  return {reinterpret_cast<const char*>(&name), sizeof name};
}

std::optional<Address> DecodeName(uint32_t format, const void* name, size_t size) {
  if (name == nullptr) return std::nullopt;
  if (format == FI_ADDR_STR) {
    const auto* const text = static_cast<const char*>(name);
    return ParseStringName({text, strnlen(text, std::min<size_t>(size, FI_NAME_MAX))});
  }
  sockaddr_in socket_address{};
  if (size < sizeof socket_address) return std::nullopt;
  std::memcpy(&socket_address, name, sizeof socket_address);
  if (socket_address.sin_family != AF_INET) return std::nullopt;
  return Address::FromIpv4(ntohl(socket_address.sin_addr.s_addr), ntohs(socket_address.sin_port));
}

int CopyName(uint32_t format, Address address, void* name, size_t* size) {
  if (size == nullptr) return -FI_EINVAL;
  const std::string encoded = EncodeName(format, address);
  const size_t room = name == nullptr ? 0 : *size;
  if (room != 0) std::memcpy(name, encoded.data(), std::min(room, encoded.size()));
  *size = encoded.size();
  return room < encoded.size() ? -FI_ETOOSMALL : 0;
}

void StoreName(uint32_t format, Address address, void*& name, size_t& size) {
  const std::string encoded = EncodeName(format, address);
  void* const stored = std::realloc(name, encoded.size());
  if (stored == nullptr) throw std::bad_alloc();
  name = std::memcpy(stored, encoded.data(), encoded.size());
  size = encoded.size();
}

std::optional<Address> Resolve(const char* node, const char* service, bool numeric) {
  if (node == nullptr && service == nullptr) return Address();
  if (node != nullptr && absl::StrContains(node, "://")) return ParseStringName(node);
  // getaddrinfo would take a port above 65535 modulo 65536.
  if (service != nullptr && absl::ascii_isdigit(*service) && !ParsePort(service)) {
    return std::nullopt;
  }
  const addrinfo hints{.ai_flags = AI_PASSIVE | (numeric ? AI_NUMERICHOST : 0),
                       .ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (getaddrinfo(node, service, &hints, &found) != 0) return std::nullopt;
  const std::optional<Address> address = DecodeName(FI_SOCKADDR, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

// Connecting a UDP socket looks the route up, and sends nothing.
uint32_t SourceHostFor(Address destination) {
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return 0;
  sockaddr_in name = ToSocketAddress(destination);
  socklen_t size = sizeof name;
  auto* const generic = reinterpret_cast<sockaddr*>(&name);
  const bool routed = connect(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
  close(probe);
  return routed ? ntohl(name.sin_addr.s_addr) : 0;
}

}  // namespace skua::fabric
