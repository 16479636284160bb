#include "os/netlink.h"

#include <libmnl/libmnl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "os/system_error.h"

namespace skua::os {
namespace {

constexpr size_t kAnswerBytes = 65536;  // The kernel fills at most half of that.

// Returns whether the answer has ended.
bool TakeMessages(base::Bytes bytes, NetlinkAnswer& answer) {
  bool ended = false;
  auto left = static_cast<int>(bytes.size());
  for (const auto* message = reinterpret_cast<const nlmsghdr*>(bytes.data());
       mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
    const base::Bytes body(static_cast<const std::byte*>(mnl_nlmsg_get_payload(message)),
                           mnl_nlmsg_get_payload_len(message));
    if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
      if (body.size() >= sizeof(int)) answer.refusal = -base::Load<int>(body.data());
      return true;
    }
    answer.messages.emplace_back(body);
    answer.interrupted |= (message->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
    ended = (message->nlmsg_flags & NLM_F_MULTI) == 0;
  }
  return ended;
}

}  // namespace

base::Bytes Attributes::Find(uint16_t type) const {
  const std::byte* const end = std::to_address(bytes_.end());
  for (const auto* attribute = reinterpret_cast<const nlattr*>(bytes_.data()); mnl_attr_ok(
           attribute, static_cast<int>(end - reinterpret_cast<const std::byte*>(attribute)));
       attribute = mnl_attr_next(attribute)) {
    if (mnl_attr_get_type(attribute) != type) continue;
    return {static_cast<const std::byte*>(mnl_attr_get_payload(attribute)),
            mnl_attr_get_payload_len(attribute)};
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

void RoutingSocket::Closer::operator()(mnl_socket* socket) const { mnl_socket_close(socket); }

absl::Status RoutingSocket::Open(const std::string& action) {
  socket_.reset(mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC));
  if (socket_ == nullptr) {
    const int error = errno;
    const bool barred = error == EAFNOSUPPORT || error == EPERM || error == EACCES;
    return SystemError(action + (barred ? " (allow this process AF_NETLINK sockets)" : ""), error);
  }
  buffer_.resize(kAnswerBytes);
  return absl::OkStatus();
}

absl::StatusOr<NetlinkAnswer> RoutingSocket::Ask(uint16_t type, const NetlinkMessage& question,
                                                 const std::string& action, uint16_t flags,
                                                 size_t most) {
  nlmsghdr* header = mnl_nlmsg_put_header(buffer_.data());
  header->nlmsg_type = type;
  header->nlmsg_flags = NLM_F_REQUEST | flags;
  std::ranges::copy(question.bytes(), static_cast<std::byte*>(mnl_nlmsg_put_extra_header(
                                          header, question.bytes().size())));
  if (TEMP_FAILURE_RETRY(mnl_socket_sendto(socket_.get(), header, header->nlmsg_len)) < 0) {
    return SystemError(action, errno);
  }
  NetlinkAnswer answer;
  for (bool ended = false; !ended && answer.messages.size() < most;) {
    const ssize_t size =
        TEMP_FAILURE_RETRY(mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size()));
    if (size <= 0) return SystemError(action, size < 0 ? errno : ENODATA);
    ended = TakeMessages(base::Bytes(buffer_).first(size), answer);
  }
  return answer;
}

absl::StatusOr<NetlinkAnswer> AskKernel(uint16_t type, const NetlinkMessage& question,
                                        const std::string& action) {
  RoutingSocket kernel;
  if (absl::Status opened = kernel.Open(action); !opened.ok()) return opened;
  return kernel.Ask(type, question, action);
}

absl::StatusOr<std::vector<NetlinkMessage>> ListKernelTable(uint16_t type,
                                                            const NetlinkMessage& header,
                                                            const std::string& action,
                                                            size_t most) {
  // On a host whose containers come and go all the time, the last attempt has to do.
  for (int attempts_left = 4;; --attempts_left) {
    RoutingSocket kernel;
    if (absl::Status opened = kernel.Open(action); !opened.ok()) return opened;
    absl::StatusOr<NetlinkAnswer> answer = kernel.Ask(type, header, action, NLM_F_DUMP, most);
    if (!answer.ok()) return answer.status();
    if (answer->refusal != 0) return SystemError(action, answer->refusal);
    if (!answer->interrupted || attempts_left == 0) return std::move(answer->messages);
  }
}

}  // namespace skua::os
