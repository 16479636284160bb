#include "os/netlink.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "os/descriptor.h"
#include "os/system_error.h"

namespace skua::os {
namespace {

struct Exchange {
  NetlinkAnswer answer;
  bool ended = false;
  bool interrupted = false;  // The table changed while it was listed.
};

void TakeMessages(base::Bytes bytes, Exchange& exchange) {
  while (bytes.size() >= sizeof(nlmsghdr)) {
    const auto header = base::Load<nlmsghdr>(bytes.data());
    if (header.nlmsg_len < sizeof header || header.nlmsg_len > bytes.size()) return;
    const base::Bytes body = bytes.first(header.nlmsg_len).subspan(sizeof header);
    if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) {
      if (body.size() >= sizeof(int)) exchange.answer.refusal = -base::Load<int>(body.data());
      exchange.ended = true;
      return;
    }
    exchange.answer.messages.emplace_back(body);
    exchange.ended = (header.nlmsg_flags & NLM_F_MULTI) == 0;
    exchange.interrupted |= (header.nlmsg_flags & NLM_F_DUMP_INTR) != 0;
    bytes = bytes.subspan(std::min<size_t>(NLMSG_ALIGN(header.nlmsg_len), bytes.size()));
  }
}

absl::StatusOr<Exchange> Converse(uint16_t type, uint16_t flags, base::Bytes question,
                                  const std::string& action, size_t most) {
  const Descriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!kernel.valid()) {
    const int error = errno;
    const bool barred = error == EAFNOSUPPORT || error == EPERM || error == EACCES;
    return SystemError(action + (barred ? " (allow this process AF_NETLINK sockets)" : ""), error);
  }
  std::vector<std::byte> buffer(65536);  // The kernel fills at most half of that.
  const nlmsghdr header{.nlmsg_len = static_cast<uint32_t>(sizeof header + question.size()),
                        .nlmsg_type = type,
                        .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | flags)};
  base::Store(buffer.data(), header);
  std::ranges::copy(question, &buffer[sizeof header]);
  if (TEMP_FAILURE_RETRY(send(kernel.get(), buffer.data(), header.nlmsg_len, 0)) < 0) {
    return SystemError(action, errno);
  }
  Exchange exchange;
  while (!exchange.ended && exchange.answer.messages.size() < most) {
    const ssize_t size = TEMP_FAILURE_RETRY(recv(kernel.get(), buffer.data(), buffer.size(), 0));
    if (size <= 0) return SystemError(action, size < 0 ? errno : ENODATA);
    TakeMessages(base::Bytes(buffer).first(size), exchange);
  }
  return exchange;
}

}  // namespace

base::Bytes Attributes::Find(uint16_t type) const {
  for (base::Bytes rest = bytes_; rest.size() >= sizeof(rtattr);) {
    const auto header = base::Load<rtattr>(rest.data());
    if (header.rta_len < sizeof header || header.rta_len > rest.size()) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type) {
      return rest.first(header.rta_len).subspan(sizeof header);
    }
    rest = rest.subspan(std::min<size_t>(RTA_ALIGN(header.rta_len), rest.size()));
  }
  return {};
}

std::optional<uint32_t> Attributes::Number(uint16_t type) const {
  const base::Bytes value = Find(type);
  if (value.size() != sizeof(uint32_t)) return std::nullopt;
  return base::Load<uint32_t>(value.data());
}

std::string Attributes::Text(uint16_t type) const {
  const base::Bytes value = Find(type);
  const auto* first = reinterpret_cast<const char*>(value.data());
  return {first, std::find(first, first + value.size(), '\0')};
}

std::optional<base::IpHost> Attributes::Host(uint16_t type, uint32_t interface) const {
  return HostFromBytes(Find(type), interface);
}

std::optional<base::IpHost> HostFromBytes(base::Bytes bytes, uint32_t interface) {
  if (bytes.size() == sizeof(in6_addr)) return base::IpHost::FromIpv6(bytes.data(), interface);
  if (bytes.size() != sizeof(in_addr)) return std::nullopt;
  return base::IpHost::FromIpv4(ntohl(base::Load<uint32_t>(bytes.data())));
}

void NetlinkMessage::Add(uint16_t type, const base::IpHost& host) {
  Add(type, std::as_bytes(std::span(host.octets())).last(host.is_ipv6() ? 16 : 4));
}

void NetlinkMessage::Add(uint16_t type, base::Bytes value) {
  const size_t start = bytes_.size();
  bytes_.resize(start + RTA_SPACE(value.size()));
  base::Store(&bytes_[start], rtattr{static_cast<uint16_t>(RTA_LENGTH(value.size())), type});
  std::ranges::copy(value, &bytes_[start + sizeof(rtattr)]);
}

absl::StatusOr<NetlinkAnswer> AskKernel(uint16_t type, const NetlinkMessage& question,
                                        const std::string& action) {
  absl::StatusOr<Exchange> exchange = Converse(type, 0, question.bytes(), action, 1);
  if (!exchange.ok()) return exchange.status();
  return std::move(exchange->answer);
}

absl::StatusOr<std::vector<NetlinkMessage>> ListKernelTable(uint16_t type,
                                                            const NetlinkMessage& header,
                                                            const std::string& action,
                                                            size_t most) {
  // On a host whose containers come and go all the time, the last attempt has to do.
  for (int attempts_left = 4;; --attempts_left) {
    absl::StatusOr<Exchange> exchange = Converse(type, NLM_F_DUMP, header.bytes(), action, most);
    if (!exchange.ok()) return exchange.status();
    if (exchange->answer.refusal != 0) return SystemError(action, exchange->answer.refusal);
    if (!exchange->interrupted || attempts_left == 0) return std::move(exchange->answer.messages);
  }
}

}  // namespace skua::os
