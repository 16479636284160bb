#include "common/host_port.h"

#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace skua::apps {

absl::StatusOr<HostPort> HostPort::Parse(std::string_view text) {
  const std::string whole(absl::StripAsciiWhitespace(std::string(text)));
  const size_t colon = whole.rfind(':');
  HostPort parts = {whole.substr(0, colon)};
  const bool in_brackets = parts.host.starts_with('[') && parts.host.ends_with(']');
  if (in_brackets) parts.host = parts.host.substr(1, parts.host.size() - 2);
  const char* const end = whole.data() + whole.size();
  const auto [rest, error] = std::from_chars(whole.data() + (colon + 1), end, parts.port);
  if (colon == std::string::npos || error != std::errc() || rest != end ||
      in_brackets != (parts.host.find(':') != std::string::npos) ||
      parts.host.find_first_of("[]") != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", whole, "' is not HOST:PORT, such as 10.0.0.2:7000 or [fd00::2]:7000"));
  }
  return parts;
}

bool HostPort::is_name() const {
  return host.find(':') == std::string::npos &&
         host.find_first_not_of("0123456789.") != std::string::npos;
}

bool HostPort::is_wildcard() const { return host.find_first_not_of("0.:") == std::string::npos; }

std::string HostPort::ToString() const {
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port)
                                             : absl::StrCat("[", host, "]:", port);
}

std::string DescribeListener(const std::string& address, bool is_wildcard) {
  return absl::StrCat(
      "Listening on ", address, "\n",
      is_wildcard ? "The port is open on every address of the device; with rails, of the first\n"
                  : "");
}

}  // namespace skua::apps
