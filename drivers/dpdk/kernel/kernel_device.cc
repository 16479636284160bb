#include "dpdk/kernel/kernel_device.h"

#include <linux/if_packet.h>
#include <rte_alarm.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "dpdk/eal.h"
#include "dpdk/kernel/ignored_calls.h"
#include "link/traffic_classes.h"
#include "net/frame.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

int SocketOption(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
}

}  // namespace

absl::Status KernelDevice::Describe(const link::DeviceSpec& spec) {
  Traits& traits = mutable_traits();
  traits.interface.mtu = 0;
  absl::Status status =
      spec.CheckOptions({"ip", "gateway", "next_hop", "vlan", "mtu", "eal", "telemetry", "paths"},
                        link::kTrafficClassOptions);
  status.Update(traits.interface.ApplyOptions(spec));
  if (!status.ok()) return status;
  absl::StatusOr<std::unique_ptr<KernelInterface>> opened = KernelInterface::Open(spec.name);
  if (!opened.ok()) return opened.status();
  set_kernel(*std::move(opened));
  status = interface().Describe(traits);
  if (!status.ok() || spec.options.contains("ip")) return status;
  if (const base::IpHost& best = traits.interface.addresses.front().host; best.scope() != 0) {
    Say(LogLevel::kWarning, spec.name + " has only the link-local address " + best.ToString() +
                                "; add another, or give Skua one of its own with ip=");
  }
  return status;
}

// As a port starts, DPDK writes the interface's MAC address and flags. That needs CAP_NET_ADMIN,
// empties the kernel's neighbour table and ends promiscuous mode.
absl::Status KernelDevice::StartConfiguredPort() {
  absl::Status status;
  const bool ran = RunIgnoring({{SYS_ioctl, SIOCSIFHWADDR}, {SYS_ioctl, SIOCSIFFLAGS}},
                               [&] { status = port().Start(); });
  return ran ? status : port().Start();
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

absl::Status KernelDevice::JoinGroups() {
  if (!traits().owns_address) return absl::OkStatus();
  for (const net::Mac& group : net::DiscoveryGroups(traits().interface)) {
    // With no protocol it receives nothing.
    if (!groups_.valid()) groups_ = Descriptor(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
    packet_mreq request{interface().index(), PACKET_MR_MULTICAST, sizeof group};
    std::ranges::copy(group, request.mr_address);
    if (!groups_.valid() || setsockopt(groups_.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
                                       sizeof request) != 0) {
      return os::SystemError("listen for IPv6 neighbour discovery", errno);
    }
  }
  return absl::OkStatus();
}

absl::Status KernelDevice::StartWatching() {
  if (absl::Status status = JoinGroups(); !status.ok()) return status;
  watching_ = rte_eal_alarm_set(1, OnAlarm, this) == 0;
  return watching_ ? absl::OkStatus() : DpdkError("set an alarm to watch the interface", ENOMEM);
}

void KernelDevice::CollectMissed() {
  const std::lock_guard lock(missed_mutex_);
  ReportMissed(CountMissed());
}

// Asking for the carrier takes the kernel's lock for all network settings.
void KernelDevice::OnAlarm(void* context) {
  auto& self = *static_cast<KernelDevice*>(context);
  self.CollectMissed();
  const bool carrier = self.interface().HasCarrier();
  if (carrier) self.LookAtRunningPort();
  const std::chrono::microseconds pause =
      std::chrono::ceil<std::chrono::microseconds>(self.ReportCarrier(carrier));
  rte_eal_alarm_set(pause.count(), OnAlarm, context);
}

void KernelDevice::ClosePort() {
  if (std::exchange(watching_, false)) rte_eal_alarm_cancel(OnAlarm, this);
  set_port(nullptr);
  // DPDK leaves AF_XDP sockets open, and with them the interface's queues busy: those of a start
  // that failed, and all but the first of a port with several queues.
  sockets_.clear();
}

base::Duration KernelDevice::Arm(Queue& queue) {
  const int socket = sockets_[queue.index()].get();
  // An interface that went down left an error, which would keep the socket readable.
  SocketOption(socket, SO_ERROR);
  demux().Watch(socket);
  return base::Duration::max();
}

// While a socket is watched, the kernel runs a wake-up for every frame.
void KernelDevice::Disarm(Queue& queue) { demux().Unwatch(sockets_[queue.index()].get()); }

}  // namespace skua::dpdk
