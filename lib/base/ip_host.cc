#include "base/ip_host.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace skua::base {

std::optional<IpHost> IpHost::Parse(std::string_view text) {
  const size_t percent = text.find('%');
  const std::string number(text.substr(0, percent));
  if (in_addr ipv4{}; inet_pton(AF_INET, number.c_str(), &ipv4) == 1) {
    if (percent != std::string_view::npos) return std::nullopt;
    return FromIpv4(ntohl(ipv4.s_addr));
  }
  in6_addr ipv6{};
  if (inet_pton(AF_INET6, number.c_str(), &ipv6) != 1) return std::nullopt;
  if (percent == std::string_view::npos) return FromIpv6(&ipv6);
  const std::string interface(text.substr(percent + 1));
  uint32_t scope = if_nametoindex(interface.c_str());
  if (scope == 0 && !absl::SimpleAtoi(interface, &scope)) return std::nullopt;
  return FromIpv6(&ipv6, scope);
}

bool IpHost::SharesPrefix(const IpHost& other, unsigned bits) const {
  if (is_ipv6() != other.is_ipv6()) return false;
  bits = std::min(is_ipv6() ? bits : bits + 96, 128U);
  const size_t whole = bits / 8;
  return std::equal(octets_.begin(), octets_.begin() + whole, other.octets_.begin()) &&
         (bits % 8 == 0 || (octets_[whole] ^ other.octets_[whole]) >> (8 - bits % 8) == 0);
}

std::string IpHost::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (!is_ipv6()) return inet_ntop(AF_INET, &octets_[12], text.data(), text.size());
  std::string whole = inet_ntop(AF_INET6, octets_.data(), text.data(), text.size());
  if (scope_ == 0) return whole;
  return if_indextoname(scope_, text.data()) != nullptr ? absl::StrCat(whole, "%", text.data())
                                                        : absl::StrCat(whole, "%", scope_);
}

std::string IpHost::ToString(uint16_t port) const {
  const std::string index = shard_ != 0 ? absl::StrCat("/", shard_ - 1) : "";
  return is_ipv6() ? absl::StrCat("[", ToString(), "]:", port, index)
                   : absl::StrCat(ToString(), ":", port, index);
}

}  // namespace skua::base
