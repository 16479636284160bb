#include "verbs/ports.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>

#include "os/address.h"
#include "os/socket.h"
#include "os/system_error.h"

namespace skua::verbs {

absl::StatusOr<Address> Ports::Bind(Address wanted) {
  if (wanted.ipv4() != 0 && wanted.ipv4() != host_) {
    return absl::InvalidArgumentError(os::HostToString(wanted.ipv4()) +
                                      " is not the address of this link, which has " +
                                      os::HostToString(host_));
  }
  os::Descriptor descriptor(os::OpenUdpSocket());
  if (!descriptor.valid()) return os::SystemError("open a socket", errno);
  absl::StatusOr<Address> bound =
      os::BindSocket(descriptor.get(), Address::FromIpv4(host_, wanted.port()));
  if (!bound.ok()) return bound;
  epoll_event event{.events = EPOLLIN, .data = {.u32 = bound->port()}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor.get(), &event) != 0) {
    return os::SystemError("watch a socket", errno);
  }
  sockets_.try_emplace(bound->port(), std::move(descriptor));
  return bound;
}

void Ports::Unbind(uint16_t port) {
  const auto found = sockets_.find(port);
  if (found == sockets_.end()) return;
  epoll_ctl(epoll_, EPOLL_CTL_DEL, found->second.get(), nullptr);
  sockets_.erase(found);
}

void Ports::Tell(uint16_t port, Address to, const Notice& notice) const {
  const auto found = sockets_.find(port);
  if (found == sockets_.end()) return;
  const auto bytes = notice.Encode();
  const sockaddr_in target = os::ToSocketAddress(to);
  sendto(found->second.get(), bytes.data(), bytes.size(), 0,
         reinterpret_cast<const sockaddr*>(&target), sizeof target);
}

std::optional<std::pair<Address, Notice>> Ports::Read(uint16_t port) const {
  const auto found = sockets_.find(port);
  if (found == sockets_.end()) return std::nullopt;
  std::array<std::byte, Notice::kBytes + 1> bytes;
  sockaddr_in source{};
  socklen_t source_size = sizeof source;
  const ssize_t size = recvfrom(found->second.get(), bytes.data(), bytes.size(), 0,
                                reinterpret_cast<sockaddr*>(&source), &source_size);
  if (size < 0) return std::nullopt;
  if (const std::optional<Notice> notice = Notice::Parse(std::span(bytes).first(size))) {
    return std::pair(os::FromSocketAddress(source), *notice);
  }
  counters_.Add(base::Count::kDropForeignFrame);
  return std::nullopt;
}

}  // namespace skua::verbs
