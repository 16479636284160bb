#include <arpa/inet.h>
#include <netdb.h>
#include <skua/worker.h>

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace skua {

absl::StatusOr<Address> ResolveAddress(std::string_view text) {
  const std::string whole(absl::StripAsciiWhitespace(std::string(text)));
  const size_t colon = whole.find(':');
  uint32_t port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(whole.substr(colon + 1), &port) ||
      port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "address \"", whole,
        "\" is not HOST:PORT, with a name or an IPv4 address and a port from 0 to 65535"));
  }
  if (colon == 0) return Address::FromIpv4(0, port);

  const std::string host = whole.substr(0, colon);
  // The resolver would take 10.0.2 for 10.0.0.2, and 010 for 8.
  if (in_addr ignored{}; host.find_first_not_of("0123456789.") == std::string::npos &&
                         inet_pton(AF_INET, host.c_str(), &ignored) != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", host, "\" is not an IPv4 address: four numbers up to 255, with no leading zero"));
  }
  const addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::NotFoundError(
        absl::StrCat("cannot find an IPv4 address for \"", host, "\": ", gai_strerror(error)));
  }
  const uint32_t ipv4 =
      ntohl(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr.s_addr);
  freeaddrinfo(found);
  return Address::FromIpv4(ipv4, port);
}

}  // namespace skua
