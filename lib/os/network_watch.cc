#include "os/network_watch.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>

#include "os/system_error.h"

namespace skua::os {

absl::StatusOr<NetworkWatch> NetworkWatch::Open(Subject subject) {
  sockaddr_nl groups{.nl_family = AF_NETLINK,
                     .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (subject == Subject::kInterfacesAndRoutes) {
    groups.nl_groups |=
        RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE | 1U << (RTNLGRP_IPV6_RULE - 1U);
  }
  Descriptor opened(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!opened.valid() ||
      bind(opened.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
    const int error = errno;
    return SystemError("watch this host's addresses", error);
  }
  return NetworkWatch(std::move(opened));
}

bool NetworkWatch::TakeChanges(uint32_t interface) const {
  static_assert(offsetof(ifaddrmsg, ifa_index) == offsetof(ifinfomsg, ifi_index));
  struct Start {
    nlmsghdr header;
    ifaddrmsg about;
  };
  // More than the socket holds, so only a storm of changes leaves any for the next call.
  constexpr int kMostNotices = 1024;
  bool changed = false;
  for (int i = 0; i < kMostNotices; ++i) {
    Start notice{};
    if (recv(socket_.get(), &notice, sizeof notice, 0) < 0) {
      if (errno != ENOBUFS) return changed || errno != EAGAIN;
      changed = true;  // Notices were lost.
      continue;
    }
    changed |= interface == 0 || notice.header.nlmsg_type > RTM_DELADDR ||
               notice.about.ifa_index == interface;
  }
  return true;
}

}  // namespace skua::os
