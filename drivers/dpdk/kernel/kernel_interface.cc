#include "dpdk/kernel/kernel_interface.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "os/routes.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Those that can be bound. The kernel's choice goes first, and then that of each family.
absl::StatusOr<std::vector<net::OwnAddress>> RankAddresses(std::span<const os::Interface> all,
                                                           const os::Interface& interface) {
  std::vector<net::OwnAddress> addresses;
  for (const os::OwnAddress& own : interface.addresses) {
    if (!own.tentative && net::IsUnicast(own.host))
      addresses.push_back({own.host, own.prefix_bits});
  }
  if (addresses.size() < 2 || !interface.up) return addresses;
  for (const os::Family family : {os::Family::kIpv6, os::Family::kIpv4, os::Family::kAny}) {
    const auto best = os::ChooseOwnAddress(all, family, interface.name);
    if (absl::IsFailedPrecondition(best.status())) continue;
    if (!best.ok()) return best.status();
    std::stable_partition(addresses.begin(), addresses.end(),
                          [&](const auto& own) { return own.host == best->host; });
  }
  return addresses;
}

}  // namespace

absl::StatusOr<std::unique_ptr<KernelInterface>> KernelInterface::Open(const std::string& name) {
  std::unique_ptr<KernelInterface> self(new KernelInterface(name));
  absl::Status status = self->ReadBasics();
  if (!status.ok()) return status;
  return self;
}

absl::Status KernelInterface::ReadBasics() {
  control_ = Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq index{};
  ifreq hardware{};
  ifreq mtu{};
  ifreq flags{};
  if (name_.size() >= IFNAMSIZ || !control_.valid() || !Control(SIOCGIFINDEX, index) ||
      !Control(SIOCGIFHWADDR, hardware) || !Control(SIOCGIFMTU, mtu) ||
      !Control(SIOCGIFFLAGS, flags)) {
    const int error = name_.size() >= IFNAMSIZ ? ENODEV : errno;
    if (error != ENODEV) return os::SystemError("ask the kernel about " + name_, error);
    return absl::NotFoundError(absl::StrCat("no interface is named \"", name_, "\"; see: ip link"));
  }
  if (hardware.ifr_hwaddr.sa_family != ARPHRD_ETHER) {
    return absl::InvalidArgumentError(
        absl::StrCat(name_, " is not an Ethernet interface; use udp:", name_));
  }
  if ((flags.ifr_flags & IFF_UP) == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("interface ", name_, " is down; run: ip link set ", name_, " up"));
  }
  index_ = index.ifr_ifindex;
  std::copy_n(hardware.ifr_hwaddr.sa_data, mac_.size(), mac_.begin());
  mtu_ = mtu.ifr_mtu;
  return absl::OkStatus();
}

absl::Status KernelInterface::Describe(Traits& traits) {
  net::Interface& interface = traits.interface;
  interface.mac = mac_;
  interface.SetScope(index_);
  const uint32_t needed_mtu =
      std::max(interface.mtu, interface.HasFamily(true) ? net::kMinIpv6Mtu : net::kMinMtu);
  if (mtu_ < needed_mtu) {
    return absl::FailedPreconditionError(absl::StrCat(
        name_, " has an MTU of only ", mtu_, "; run: ip link set ", name_, " mtu ", needed_mtu));
  }
  most_mtu_ =
      interface.mtu != 0 ? interface.mtu : std::clamp(mtu_, net::kLeastPacketRoom, net::kMaxMtu);

  absl::StatusOr<os::NetworkWatch> watch =
      os::NetworkWatch::Open(os::NetworkWatch::Subject::kInterfaces);
  if (!watch.ok()) return watch.status();
  interface_watch_ = *std::move(watch);
  const absl::StatusOr<std::vector<os::Interface>> all = os::ListInterfaces();
  if (!all.ok()) return all.status();
  given_ = interface.addresses;
  const size_t kernels = std::ranges::count_if(
      given_, [&](const net::OwnAddress& own) { return os::FindOwner(*all, own.host) != nullptr; });
  owned_ = kernels != given_.size();
  if (owned_ && kernels != 0) {
    return absl::InvalidArgumentError(
        "the kernel has some of the addresses of ip=; give only its own, or only others");
  }
  absl::StatusOr<Present> present = Read(*all);
  if (!present.ok()) return present.status();
  if (present->addresses.empty()) {
    const absl::Status why = os::ChooseOwnAddress(*all, os::Family::kAny, name_).status();
    return absl::FailedPreconditionError(
        absl::StrCat(why.ok() ? "no address can be bound" : why.message(),
                     "; or give Skua one of its own with ip=A.B.C.D/PREFIX"));
  }
  interface.addresses = std::move(present->addresses);
  interface.mtu = present->mtu;
  traits.owns_address = owned_;
  traits.kernel_interface = owned_ ? 0 : index_;
  return owned_ ? absl::OkStatus() : ShareRoutes(interface);
}

absl::Status KernelInterface::ShareRoutes(const net::Interface& interface) {
  if (interface.next_hop_mac) {
    return absl::InvalidArgumentError(
        "next_hop= needs an ip= that the kernel does not have; with the kernel's address, run: "
        "ip neighbour replace HOST lladdr MAC dev " +
        name_);
  }
  if (!interface.gateways.empty() || interface.vlan != 0) {
    return absl::InvalidArgumentError(
        "gateway= and vlan= need an ip= that the kernel does not have; with the kernel's address, "
        "its routes and VLAN interfaces apply");
  }
  absl::StatusOr<os::NetworkWatch> watch =
      os::NetworkWatch::Open(os::NetworkWatch::Subject::kInterfacesAndRoutes);
  if (!watch.ok()) return watch.status();
  route_watch_ = *std::move(watch);
  return routes_.Open(index_);
}

absl::StatusOr<KernelInterface::Present> KernelInterface::Read(
    std::span<const os::Interface> all) const {
  const auto own = std::ranges::find(all, static_cast<uint32_t>(index_), &os::Interface::index);
  if (own == all.end()) return Present{owned_ ? given_ : std::vector<net::OwnAddress>(), most_mtu_};
  Present present{given_, std::min(own->mtu, most_mtu_)};
  if (given_.empty()) {
    absl::StatusOr<std::vector<net::OwnAddress>> ranked = RankAddresses(all, *own);
    if (!ranked.ok()) return ranked.status();
    present.addresses = *std::move(ranked);
  } else if (!owned_) {
    std::erase_if(present.addresses, [&](const net::OwnAddress& address) {
      return os::FindOwner(all, address.host) == nullptr;
    });
  }
  return present;
}

void KernelInterface::LimitMtu(uint32_t most) {
  const std::lock_guard lock(changes_mutex_);
  most_mtu_ = std::min(most_mtu_, most);
  changed_ = true;
}

bool KernelInterface::NoteChanges() {
  const std::lock_guard lock(changes_mutex_);
  if (route_watch_ && route_watch_->TakeChanges()) routes_.Forget();
  // An address that ip= names may be another interface's.
  changed_ |=
      interface_watch_ && interface_watch_->TakeChanges(given_.empty() || owned_ ? index_ : 0);
  return changed_;
}

void KernelInterface::Reread(const std::function<void(const Present&)>& revise) {
  if (!NoteChanges()) return;
  const std::lock_guard lock(changes_mutex_);
  // After a failure it stays due, and is tried again.
  const absl::StatusOr<std::vector<os::Interface>> all = os::ListInterfaces();
  const absl::StatusOr<Present> present = all.ok() ? Read(*all) : all.status();
  if (!present.ok()) return;
  changed_ = false;
  revise(*present);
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

}  // namespace skua::dpdk
