#include "dpdk/kernel/kernel_device.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "os/address.h"

namespace skua::dpdk {
namespace {

int SocketOption(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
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

absl::Status KernelDevice::Describe(const link::DeviceSpec& spec) {
  Traits& traits = mutable_traits();
  traits.interface.mtu = 0;
  absl::Status status = spec.CheckOptions({"ip", "gateway", "next_hop", "vlan", "dscp", "mtu"});
  status.Update(traits.interface.ApplyOptions(spec));
  if (!status.ok()) return status;
  absl::StatusOr<std::unique_ptr<KernelInterface>> opened = KernelInterface::Open(spec.name);
  if (!opened.ok()) return opened.status();
  interface_ = *std::move(opened);

  traits.interface.mac = interface_->mac();
  const uint32_t needed_mtu = std::max(traits.interface.mtu, net::kMinMtu);
  if (interface_->mtu() < needed_mtu) {
    return absl::FailedPreconditionError(absl::StrCat(spec.name, " has an MTU of only ",
                                                      interface_->mtu(), "; run: ip link set ",
                                                      spec.name, " mtu ", needed_mtu));
  }
  if (traits.interface.mtu == 0) traits.interface.mtu = std::min(interface_->mtu(), net::kMaxMtu);

  const absl::StatusOr<bool> kernels = SettleHost(spec.name, traits.interface.host);
  if (!kernels.ok()) return kernels.status();
  traits.owns_address = !*kernels;
  traits.kernel_interface = *kernels ? interface_->index() : 0;
  if (*kernels && traits.interface.next_hop_mac) {
    return absl::InvalidArgumentError(
        "next_hop= needs an ip= that the kernel does not have; with the kernel's address, run: "
        "ip neighbour replace HOST lladdr MAC dev " +
        spec.name);
  }
  if (*kernels && (traits.interface.gateway != 0 || traits.interface.vlan != 0)) {
    return absl::InvalidArgumentError(
        "gateway= and vlan= need an ip= that the kernel does not have; with the kernel's address, "
        "its routes and VLAN interfaces apply");
  }
  return absl::OkStatus();
}

Route KernelDevice::FindRoute(uint32_t destination, base::Time now) {
  if (traits().owns_address) return Device::FindRoute(destination, now);
  return interface_->FindRoute(traits().interface.host, destination);
}

absl::Status KernelDevice::AdoptSockets(const std::vector<int>& candidates, int family,
                                        size_t queues) {
  std::vector<int> found = candidates;
  std::erase_if(found, [&](int number) { return SocketOption(number, SO_DOMAIN) != family; });
  if (found.size() > queues) found.clear();  // Some are another thread's.
  for (const int number : found) sockets_.emplace_back(number);
  if (found.size() == queues) return absl::OkStatus();
  return absl::AbortedError(
      "cannot tell DPDK's sockets from others; check that /proc is mounted, and try again");
}

void KernelDevice::ClosePort() {
  set_port(nullptr);
  // DPDK leaves AF_XDP sockets open, and with them the interface's queues busy: those of a start
  // that failed, and all but the first of a port with several queues.
  sockets_.clear();
}

base::Duration KernelDevice::ArmInterrupt(Queue& queue) {
  const int socket = sockets_[queue.index()].get();
  // An interface that went down left an error, which would keep the socket readable.
  SocketOption(socket, SO_ERROR);
  demux().Watch(socket);
  return base::Duration::max();
}

// While a socket is watched, the kernel runs a wake-up for every frame.
void KernelDevice::Disarm(Queue& queue) { demux().Unwatch(sockets_[queue.index()].get()); }

}  // namespace skua::dpdk
