#include "dpdk/kernel/kernel_interface.h"

#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "os/address.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Until the kernel has found a neighbour, ask it again this often.
constexpr base::Duration kNeighbourRetry = std::chrono::microseconds(100);

struct NetlinkBuffer {
  template <typename Body>
  nlmsghdr& Request(uint16_t type, const Body& body) {
    nlmsghdr* header = mnl_nlmsg_put_header(bytes.data());
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST;
    *static_cast<Body*>(mnl_nlmsg_put_extra_header(header, sizeof body)) = body;
    return *header;
  }

  alignas(nlmsghdr) std::array<char, 1024> bytes{};
};

// The attribute `type` of a message whose body is a `Body`, if it is there and is a `T`.
template <typename T, typename Body>
std::optional<T> FindAttribute(const nlmsghdr& message, uint16_t type) {
  const auto* end = static_cast<const char*>(mnl_nlmsg_get_payload_tail(&message));
  const auto* next =
      static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(&message, sizeof(Body)));
  for (; mnl_attr_ok(next, static_cast<int>(end - reinterpret_cast<const char*>(next)));
       next = mnl_attr_next(next)) {
    if (mnl_attr_get_type(next) == type && mnl_attr_get_payload_len(next) == sizeof(T)) {
      return base::Load<T>(static_cast<const std::byte*>(mnl_attr_get_payload(next)));
    }
  }
  return std::nullopt;
}

// Sets the host if there is none yet, and says whether it is the kernel's.
absl::StatusOr<bool> SettleHost(const std::string& name, uint32_t& host) {
  if (host == 0) {
    const absl::StatusOr<os::InterfaceAddress> primary = os::FindInterfaceAddress(name);
    if (!primary.ok()) {
      return absl::Status(primary.status().code(),
                          absl::StrCat(primary.status().message(),
                                       "; or give Skua one of its own with ip=A.B.C.D/PREFIX"));
    }
    host = primary->host;
  }
  const std::vector<os::InterfaceAddress> addresses = os::ListInterfaceAddresses();
  return std::ranges::find(addresses, host, &os::InterfaceAddress::host) != addresses.end();
}

}  // namespace

absl::StatusOr<std::unique_ptr<KernelInterface>> KernelInterface::Open(const std::string& name) {
  std::unique_ptr<KernelInterface> self(new KernelInterface(name));
  self->index_ = name.size() < IFNAMSIZ ? static_cast<int>(if_nametoindex(name.c_str())) : 0;
  if (self->index_ == 0) {
    return absl::NotFoundError(absl::StrCat("no interface is named \"", name, "\"; see: ip link"));
  }
  self->control_ = Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  self->netlink_ = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
  ifreq hardware{};
  ifreq mtu{};
  ifreq flags{};
  if (self->netlink_ == nullptr || mnl_socket_bind(self->netlink_, 0, MNL_SOCKET_AUTOPID) != 0 ||
      !self->Control(SIOCGIFHWADDR, hardware) || !self->Control(SIOCGIFMTU, mtu) ||
      !self->Control(SIOCGIFFLAGS, flags)) {
    return os::SystemError(absl::StrCat("ask the kernel about ", name), errno);
  }
  if (hardware.ifr_hwaddr.sa_family != ARPHRD_ETHER) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is not an Ethernet interface; use udp:", name));
  }
  if ((flags.ifr_flags & IFF_UP) == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("interface ", name, " is down; run: ip link set ", name, " up"));
  }
  std::copy_n(hardware.ifr_hwaddr.sa_data, self->mac_.size(), self->mac_.begin());
  self->mtu_ = mtu.ifr_mtu;
  return self;
}

KernelInterface::~KernelInterface() {
  if (netlink_ != nullptr) mnl_socket_close(netlink_);
}

absl::Status KernelInterface::Describe(Traits& traits) const {
  traits.interface.mac = mac_;
  const uint32_t needed_mtu = std::max(traits.interface.mtu, net::kMinMtu);
  if (mtu_ < needed_mtu) {
    return absl::FailedPreconditionError(absl::StrCat(
        name_, " has an MTU of only ", mtu_, "; run: ip link set ", name_, " mtu ", needed_mtu));
  }
  if (traits.interface.mtu == 0) traits.interface.mtu = std::min(mtu_, net::kMaxMtu);

  const absl::StatusOr<bool> kernels = SettleHost(name_, traits.interface.host);
  if (!kernels.ok()) return kernels.status();
  traits.owns_address = !*kernels;
  traits.kernel_interface = *kernels ? index_ : 0;
  if (*kernels && traits.interface.next_hop_mac) {
    return absl::InvalidArgumentError(
        "next_hop= needs an ip= that the kernel does not have; with the kernel's address, run: "
        "ip neighbour replace HOST lladdr MAC dev " +
        name_);
  }
  if (*kernels && (traits.interface.gateway != 0 || traits.interface.vlan != 0)) {
    return absl::InvalidArgumentError(
        "gateway= and vlan= need an ip= that the kernel does not have; with the kernel's address, "
        "its routes and VLAN interfaces apply");
  }
  return absl::OkStatus();
}

bool KernelInterface::Control(uint64_t request, ifreq& argument) const {
  name_.copy(argument.ifr_name, IFNAMSIZ - 1);
  return ioctl(control_.get(), request, &argument) == 0;
}

bool KernelInterface::Ethtool(void* command) const {
  ifreq argument{};
  argument.ifr_data = static_cast<char*>(command);
  return Control(SIOCETHTOOL, argument);
}

bool KernelInterface::HasCarrier() const {
  // The flag that means "running" would lag by up to a second.
  ethtool_value link{.cmd = ETHTOOL_GLINK};
  return Ethtool(&link) ? link.data != 0 : errno != ENODEV;
}

std::string KernelInterface::DriverName() const {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  return Ethtool(&info) ? info.driver : "";
}

KernelInterface::ReceiveQueues KernelInterface::CountReceiveQueues() const {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  if (!Ethtool(&channels)) {
    // A bond's driver, for one, does not tell ethtool.
    uint32_t count = 1;
    while (ReadSetting("ifindex") &&
           access(absl::StrCat("/sys/class/net/", name_, "/queues/rx-", count).c_str(), F_OK) ==
               0) {
      ++count;
    }
    return {.total = count};
  }
  return {.combined = std::max(channels.combined_count, 1U),
          .total = std::max(channels.combined_count + channels.rx_count, 1U),
          .most_combined = channels.max_combined};
}

std::optional<uint64_t> KernelInterface::ReadSetting(const std::string& file) const {
  const std::string folder = "/sys/class/net/" + name_;
  int shown = 0;
  uint64_t value = 0;
  if (std::ifstream(folder + "/ifindex") >> shown && shown == index_ &&
      std::ifstream(folder + "/" + file) >> value) {
    return value;
  }
  return std::nullopt;
}

void KernelInterface::Ask(nlmsghdr& request, const std::function<void(const nlmsghdr&)>& read) {
  const std::lock_guard lock(netlink_mutex_);
  // The kernel answers within the call that asks.
  if (mnl_socket_sendto(netlink_, &request, request.nlmsg_len) < 0) return;
  NetlinkBuffer answer;
  const ssize_t size = mnl_socket_recvfrom(netlink_, answer.bytes.data(), answer.bytes.size());
  const auto* message = reinterpret_cast<const nlmsghdr*>(answer.bytes.data());
  if (mnl_nlmsg_ok(message, static_cast<int>(size)) && message->nlmsg_type >= NLMSG_MIN_TYPE) {
    read(*message);
  }
}

Route KernelInterface::FindRoute(uint32_t source, uint32_t destination) {
  const uint32_t neighbour = FindNextHop(source, destination);
  if (neighbour != 0) return FindNeighbour(neighbour);
  // Briefly, since a link that has flapped gets its routes back.
  return {.kind = Route::Kind::kKernel, .lifetime = std::chrono::milliseconds(100)};
}

uint32_t KernelInterface::FindNextHop(uint32_t source, uint32_t destination) {
  NetlinkBuffer buffer;
  nlmsghdr& request = buffer.Request(
      RTM_GETROUTE, rtmsg{.rtm_family = AF_INET, .rtm_dst_len = 32, .rtm_src_len = 32});
  mnl_attr_put_u32(&request, RTA_DST, htonl(destination));
  mnl_attr_put_u32(&request, RTA_SRC, htonl(source));
  uint32_t neighbour = 0;
  Ask(request, [&](const nlmsghdr& answer) {
    if (static_cast<const rtmsg*>(mnl_nlmsg_get_payload(&answer))->rtm_type == RTN_UNICAST &&
        FindAttribute<int, rtmsg>(answer, RTA_OIF) == index_) {
      const auto gateway = FindAttribute<net::Big32, rtmsg>(answer, RTA_GATEWAY);
      neighbour = gateway ? gateway->value() : destination;
    }
  });
  return neighbour;
}

Route KernelInterface::FindNeighbour(uint32_t neighbour) {
  NetlinkBuffer buffer;
  nlmsghdr& request =
      buffer.Request(RTM_GETNEIGH, ndmsg{.ndm_family = AF_INET, .ndm_ifindex = index_});
  mnl_attr_put_u32(&request, NDA_DST, htonl(neighbour));
  Route route{.kind = Route::Kind::kKernel, .lifetime = kNeighbourRetry};
  Ask(request, [&](const nlmsghdr& answer) {
    // The kernel checks a stale entry only if it has something to send there itself.
    constexpr uint16_t kUsable = NUD_REACHABLE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
    const uint16_t state = static_cast<const ndmsg*>(mnl_nlmsg_get_payload(&answer))->ndm_state;
    const std::optional<net::Mac> mac = FindAttribute<net::Mac, ndmsg>(answer, NDA_LLADDR);
    if (mac && (state & kUsable) != 0) route = {.kind = Route::Kind::kWire, .next_hop = *mac};
  });
  return route;
}

}  // namespace skua::dpdk
