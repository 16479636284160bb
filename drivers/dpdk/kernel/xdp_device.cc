// xdp: DPDK's AF_XDP driver, with a socket on every receive queue of a kernel interface.

#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <linux/if_xdp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/kernel/kernel_device.h"
#include "dpdk/kernel/xdp_program.h"
#include "dpdk/kinds.h"

namespace skua::dpdk {
namespace {

constexpr uint32_t kMaxXdpQueues = 256;
constexpr uint32_t kMaxXdpMtu =
    MbufPool::kPageFrameBytes - XDP_PACKET_HEADROOM - net::kMaxEthernetBytes;
constexpr uint16_t kXdpDescriptors = 1024;

absl::Status CheckXdpIsAllowed(const std::string& name) {
  // A kernel that has the family refuses this type in another way, and so opens nothing.
  if (socket(AF_XDP, SOCK_DGRAM, 0) < 0 && errno == EAFNOSUPPORT) {
    return absl::UnimplementedError(
        absl::StrCat("xdp needs a kernel with CONFIG_XDP_SOCKETS; use packet:", name));
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  syscall(SYS_capget, &header, sets.data());
  const auto has = [&](unsigned capability) { return (sets[0].effective >> capability & 1U) != 0; };
  std::string missing;
  if (!has(CAP_NET_RAW)) missing += " CAP_NET_RAW";
  if (!has(CAP_NET_ADMIN)) missing += " CAP_NET_ADMIN";
  if (!has(CAP_IPC_LOCK)) missing += " CAP_IPC_LOCK";
  // Only the real root's CAP_SYS_ADMIN allows this, and not that of a user namespace.
  bpf_attr first_program{};
  if (syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &first_program, sizeof first_program) != 0 &&
      errno == EPERM) {
    missing += " CAP_SYS_ADMIN (outside any user namespace)";
  }
  if (missing.empty()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("xdp needs the capabilities", missing, "; run as root, or use udp:", name));
}

class XdpDevice final : public KernelDevice {
 public:
  ~XdpDevice() override { ClosePort(); }

  absl::Status Open(const link::DeviceSpec& spec);

  absl::Status Reserve(const base::IpHost& host, uint16_t port, Seat /*seat*/) override {
    const std::lock_guard lock(program_mutex_);
    return program_->TakePort(host, port, true);
  }

  void Unreserve(const base::IpHost& host, uint16_t port) override {
    const std::lock_guard lock(program_mutex_);
    program_->TakePort(host, port, false).IgnoreError();
  }

  // The interface does it by its own RSS.
  bool Spread(const base::IpHost& /*host*/, uint16_t /*port*/,
              std::span<const Seat> /*seats*/) override {
    return port().queues().size() > 1;
  }

 private:
  absl::StatusOr<uint16_t> CountQueues() const;
  absl::Status Attach(uint16_t queues);
  absl::Status StartPort(uint16_t queues);
  void SayHowItRuns();
  uint64_t CountMissed() override;

  // A veth receives on the sender's CPU, so busy polling would only add a system call to each poll.
  // On a NIC it saves the interrupt, and without it DPDK's poll may block.
  bool busy_polls() const { return interface().DriverName() != "veth"; }

  std::mutex program_mutex_;
  std::unique_ptr<XdpProgram> program_;
};

absl::Status XdpDevice::Open(const link::DeviceSpec& spec) {
  if (absl::Status status = Describe(spec); !status.ok()) return status;
  if (absl::Status status = CheckXdpIsAllowed(spec.name); !status.ok()) return status;
  if (interface().mtu() > kMaxXdpMtu) {
    return absl::FailedPreconditionError(
        absl::StrCat("xdp takes an MTU of up to ", kMaxXdpMtu, " and ", spec.name, " has ",
                     interface().mtu(), "; lower it, or use packet:", spec.name));
  }
  const absl::StatusOr<uint16_t> queues = CountQueues();
  if (!queues.ok()) return queues.status();
  if (absl::Status status = EnsureEal(); !status.ok()) return status;
  mutable_traits().receive_capacity_bytes = size_t{kXdpDescriptors} / 2 * traits().interface.mtu;

  const libbpf_print_fn_t hosts_printer = libbpf_set_print(nullptr);
  const absl::Cleanup restore = [&] { libbpf_set_print(hosts_printer); };
  // The kernel frees the queues of a closed socket a moment later, and until then they are busy.
  absl::Status status = Attach(*queues);
  for (std::chrono::milliseconds pause(10); absl::IsInternal(status) && pause.count() < 1000;
       pause *= 2) {
    ClosePort();
    program_.reset();
    std::this_thread::sleep_for(pause);
    status = Attach(*queues);
  }
  if (!status.ok()) return status;
  SayHowItRuns();
  return StartWatching();
}

void XdpDevice::SayHowItRuns() {
  const std::string& name = interface().name();
  const std::string driver = interface().DriverName();
  xdp_options options{};
  socklen_t size = sizeof options;
  getsockopt(sockets().front().get(), SOL_XDP, XDP_OPTIONS, &options, &size);
  const bool copies = (options.flags & XDP_OPTIONS_ZEROCOPY) == 0;
  Say(LogLevel::kInfo,
      absl::StrCat("driver ", driver, ", MTU ", traits().interface.mtu, ", ", sockets().size(),
                   " AF_XDP socket", sockets().size() == 1 ? "" : "s", " in ",
                   copies ? "copy" : "zero-copy", " mode"));
  if (sockets().size() > 1) {
    Say(LogLevel::kWarning,
        absl::StrCat("every poll looks at all ", sockets().size(), " queues of ", name,
                     "; unless each is for a shard, run: ethtool -L ", name, " combined 1"));
  }
  if (!busy_polls()) return;
  if (copies) {
    Say(LogLevel::kWarning,
        absl::StrCat("the kernel copies every frame: ", driver,
                     " has no zero-copy mode for AF_XDP here; use a later kernel, or pci"));
  }
  if (interface().ReadSetting("napi_defer_hard_irqs") == 0 ||
      interface().ReadSetting("gro_flush_timeout") == 0) {
    Say(LogLevel::kWarning,
        absl::StrCat("interrupts compete with busy polling on ", name, "; run: cd /sys/class/net/",
                     name, " && echo 2 >napi_defer_hard_irqs && echo 200000 >gro_flush_timeout"));
  }
}

// DPDK's own count leaves out a full ring, and overruns its arrays with more than 16 queues.
uint64_t XdpDevice::CountMissed() {
  uint64_t missed = 0;
  for (const LibrarySocket& socket : sockets()) {
    xdp_statistics counts{};
    socklen_t size = sizeof counts;
    getsockopt(socket.get(), SOL_XDP, XDP_STATISTICS, &counts, &size);
    missed += counts.rx_dropped + counts.rx_ring_full;
  }
  return missed;
}

absl::StatusOr<uint16_t> XdpDevice::CountQueues() const {
  const auto [combined, total, most_combined] = interface().CountReceiveQueues();
  const std::string& name = interface().name();
  if (interface().DriverName() == "ena" && combined > most_combined / 2) {
    return absl::FailedPreconditionError(
        absl::StrCat("ENA runs XDP only with half of its queues or fewer; run: ethtool -L ", name,
                     " combined 1"));
  }
  if (combined == total && total <= kMaxXdpQueues) return total;
  return absl::FailedPreconditionError(absl::StrCat(
      "DPDK cannot cover all ", total, " receive queues of ", name, "; run: ethtool -L ", name,
      total > kMaxXdpQueues ? " combined 8"
      : combined > 1        ? " rx 0"
                            : " rx 1",
      ", or use packet:", name));
}

// Fails with kInternal where another try may help.
absl::Status XdpDevice::Attach(uint16_t queues) {
  // For the program, its maps, and the sockets by which libraries attach it.
  constexpr size_t kOtherDescriptors = 11;
  if (absl::Status status =
          RequireDescriptors("attach to " + interface().name(), kOtherDescriptors + queues);
      !status.ok()) {
    return status;
  }
  absl::StatusOr<std::unique_ptr<XdpProgram>> program = XdpProgram::Prepare(interface());
  if (!program.ok()) return program.status();
  program_ = *std::move(program);

  const std::vector<int> before = ListDescriptors();
  const absl::Status started = StartPort(queues);
  const std::vector<int> opened = DescriptorsSince(before);
  program_->FindLoaded(opened);
  absl::Status adopted = AdoptSockets(opened, AF_XDP, queues);
  if (!started.ok()) {
    const std::string driver = interface().DriverName();
    const char* hint = driver == "veth"  ? "; if its peer has more transmit queues than it has "
                                           "receive queues, run: ethtool -L PEER tx 1"
                       : driver == "tun" ? "; a TAP needs a program that has it open"
                                         : "";
    return absl::InternalError(
        absl::StrCat(started.message(), hint,
                     "; if another program has AF_XDP on it, use packet:", interface().name()));
  }
  if (!adopted.ok()) return adopted;
  return program_->TakeAddresses(traits());
}

absl::Status XdpDevice::StartPort(uint16_t queues) {
  absl::StatusOr<std::unique_ptr<Port>> created = Port::CreateVirtual(
      "net_af_xdp",
      absl::StrCat("iface=", interface().name(), ",queue_count=", queues,
                   ",xdp_prog=", program_->path(), busy_polls() ? "" : ",busy_budget=0"));
  if (!created.ok()) return created.status();
  set_port(*std::move(created));
  // The driver lends the kernel 2,048 buffers, however long the rings are.
  const absl::Status status = port().Configure({.queues = queues,
                                                .descriptors = kXdpDescriptors,
                                                .pool = {.buffers = 2047, .page_each = true}});
  return status.ok() ? StartConfiguredPort() : status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenXdp(const link::DeviceSpec& spec) {
  auto device = std::make_unique<XdpDevice>();
  if (absl::Status status = device->Open(spec); !status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
