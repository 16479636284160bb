#include "dpdk/kernel/xdp_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <string_view>
#include <thread>

#include "absl/strings/str_cat.h"
#include "os/system_error.h"

extern "C" const unsigned char skua_xdp_filter[];
extern "C" const size_t skua_xdp_filter_bytes;

namespace skua::dpdk {
namespace {

constexpr std::string_view kProgramName = "skua_filter";

// `Info` must suit the descriptor's kind. All zero on failure.
template <typename Info>
Info BpfInfo(int descriptor) {
  Info info{};
  uint32_t size = sizeof info;
  return bpf_obj_get_info_by_fd(descriptor, &info, &size) == 0 ? info : Info{};
}

std::string KindOfDescriptor(int descriptor) {
  std::error_code error;
  return std::filesystem::read_symlink(absl::StrCat("/proc/self/fd/", descriptor), error);
}

// Differs between any two BPF objects. Empty for any other descriptor.
std::string BpfIdentity(int descriptor) {
  const std::string kind = KindOfDescriptor(descriptor);
  if (kind == "anon_inode:bpf-prog")
    return absl::StrCat("program", BpfInfo<bpf_prog_info>(descriptor).id);
  if (kind == "anon_inode:bpf-map")
    return absl::StrCat("map", BpfInfo<bpf_map_info>(descriptor).id);
  if (kind == "anon_inode:btf") return absl::StrCat("types", BpfInfo<bpf_btf_info>(descriptor).id);
  return "";
}

// An abstract socket's name belongs to its network namespace, and is freed when its holder dies.
absl::StatusOr<Descriptor> ClaimInterface(const KernelInterface& interface) {
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::StrCat("skua-xdp-", interface.index())
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!claim.valid()) return os::SystemError("claim the interface", errno);
  // A process that has just been killed holds it for a moment longer.
  for (int attempt = 0; attempt < 50; ++attempt) {
    if (bind(claim.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return claim;
    if (errno != EADDRINUSE) return os::SystemError("claim the interface", errno);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("another process, or another device string in this one, has xdp on ",
                   interface.name(), "; several can share packet:", interface.name()));
}

absl::Status RemoveStaleProgram(const KernelInterface& interface) {
  bpf_xdp_query_opts attached{.sz = sizeof attached};
  if (const int result = bpf_xdp_query(interface.index(), 0, &attached); result != 0) {
    return os::SystemError("ask for the interface's XDP program", -result);
  }
  if (attached.attach_mode == XDP_ATTACHED_NONE) return absl::OkStatus();
  const Descriptor program(bpf_prog_get_fd_by_id(attached.prog_id));
  if (!program.valid()) return os::SystemError("look at the interface's XDP program", errno);
  const std::string name = BpfInfo<bpf_prog_info>(program.get()).name;
  if (name != kProgramName) {
    return absl::FailedPreconditionError(absl::StrCat(
        interface.name(), " has someone else's XDP program, \"", name, "\"; use packet:",
        interface.name(), ", or remove it with: ip link set ", interface.name(), " xdp off"));
  }
  const bpf_xdp_attach_opts only_that_one{.sz = sizeof only_that_one, .old_prog_fd = program.get()};
  const uint32_t mode = attached.attach_mode == XDP_ATTACHED_SKB ? XDP_FLAGS_SKB_MODE : 0;
  const int result = bpf_xdp_detach(interface.index(), mode, &only_that_one);
  return result == 0 ? absl::OkStatus() : os::SystemError("remove a stale XDP program", -result);
}

}  // namespace

absl::StatusOr<std::unique_ptr<XdpProgram>> XdpProgram::Prepare(const KernelInterface& interface) {
  std::unique_ptr<XdpProgram> self(new XdpProgram);
  absl::StatusOr<Descriptor> claim = ClaimInterface(interface);
  if (!claim.ok()) return claim.status();
  self->claim_ = *std::move(claim);
  if (absl::Status status = RemoveStaleProgram(interface); !status.ok()) return status;

  self->object_ = Descriptor(memfd_create("skua-xdp", MFD_CLOEXEC));
  if (!self->object_.valid() ||
      !std::cmp_equal(write(self->object_.get(), skua_xdp_filter, skua_xdp_filter_bytes),
                      skua_xdp_filter_bytes)) {
    return os::SystemError("store the XDP program", errno);
  }
  return self;
}

XdpProgram::~XdpProgram() {
  for (const Part& part : parts_) {
    // A later DPDK may have closed it.
    if (BpfIdentity(part.descriptor) == part.identity) close(part.descriptor);
  }
}

void XdpProgram::FindLoaded(const std::vector<int>& candidates) {
  std::vector<std::string> wanted;
  for (const int descriptor : candidates) {
    if (KindOfDescriptor(descriptor) != "anon_inode:bpf-prog") continue;
    std::array<uint32_t, 3> maps{};
    bpf_prog_info info{};
    info.nr_map_ids = maps.size();
    info.map_ids = reinterpret_cast<uintptr_t>(maps.data());
    uint32_t size = sizeof info;
    if (bpf_obj_get_info_by_fd(descriptor, &info, &size) != 0 || info.name != kProgramName)
      continue;
    wanted = {BpfIdentity(descriptor), absl::StrCat("types", info.btf_id)};
    for (const uint32_t map : maps) wanted.push_back(absl::StrCat("map", map));
  }
  for (const int descriptor : candidates) {
    const std::string identity = BpfIdentity(descriptor);
    if (std::ranges::find(wanted, identity) == wanted.end()) continue;
    parts_.push_back({descriptor, identity});
    if (!identity.starts_with("map")) continue;
    const uint32_t type = BpfInfo<bpf_map_info>(descriptor).type;
    if (type == BPF_MAP_TYPE_ARRAY) settings_map_ = descriptor;
    if (type == BPF_MAP_TYPE_HASH) others_map_ = descriptor;
  }
}

absl::Status XdpProgram::TakeAddresses(const Traits& traits) {
  // With no IPv4 host, one that no packet is sent to. Zero is the target of some ARP.
  constexpr uint32_t kNoHost = net::kLocalhost;
  const auto ipv4 = traits.interface.SourceFor(base::IpHost::FromIpv4(0));
  settings_.host = net::Big32(ipv4 ? ipv4->ipv4() : kNoHost);
  settings_.owns_address = traits.owns_address ? 1 : 0;
  absl::Status status = WriteSettings();
  if (!traits.owns_address) return status;
  for (const net::OwnAddress& own : traits.interface.addresses) {
    status.Update(WriteOther({own.host.octets(), 0}, true));
  }
  return status;
}

absl::Status XdpProgram::TakePort(const base::IpHost& host, uint16_t port, bool take) {
  if (settings_.owns_address != 0) return absl::OkStatus();
  if (host != base::IpHost::FromIpv4(settings_.host.value())) {
    return WriteOther({host.octets(), port}, take);
  }
  uint8_t& bits = settings_.ports[port / 8];
  const unsigned bit = 1U << (port % 8U);
  bits = take ? bits | bit : bits & ~bit;
  return WriteSettings();
}

absl::Status XdpProgram::WriteOther(const Key& key, bool take) const {
  const uint8_t present = 1;
  const int result = take ? bpf_map_update_elem(others_map_, &key, &present, BPF_ANY)
                          : bpf_map_delete_elem(others_map_, &key);
  return result == 0 ? absl::OkStatus() : os::SystemError("instruct the XDP program", -result);
}

absl::Status XdpProgram::WriteSettings() const {
  const uint32_t only_key = 0;
  const int result = bpf_map_update_elem(settings_map_, &only_key, &settings_, BPF_ANY);
  return result == 0 ? absl::OkStatus() : os::SystemError("instruct the XDP program", -result);
}

}  // namespace skua::dpdk
