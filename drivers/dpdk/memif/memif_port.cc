#include "dpdk/memif/memif_port.h"

#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "dpdk/memif/control_socket.h"
#include "net/headers.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// A frame in each slot, since the driver mishandles chains of them. An odd number of cache lines.
constexpr size_t kMemifSlotBytes = size_t{141} * 64;
static_assert(kMemifSlotBytes >= MemifPort::kMtu + sizeof(net::EthernetHeader));

// Unless a buffer is larger than a slot, DPDK 23.03 and later give each segment of a gathered frame
// a slot of its own, and leave the slot marked as continued when they next use it.
constexpr size_t kMemifBufferBytes = kMemifSlotBytes + size_t{2} * 64;

std::vector<MemifPort*>& IdleMemifPorts(bool servers) {
  static auto* const idle_servers = new std::vector<MemifPort*>;
  static auto* const idle_clients = new std::vector<MemifPort*>;
  return servers ? *idle_servers : *idle_clients;
}

}  // namespace

void MemifPort::Recycler::operator()(MemifPort* port) const {
  port->queue().Clear();
  port->port_->Stop();
  IdleMemifPorts(port->is_server_).push_back(port);
}

absl::StatusOr<MemifPort::Lease> MemifPort::Obtain(bool is_server,
                                                   const std::string& scratch_path) {
  if (std::vector<MemifPort*>& idle = IdleMemifPorts(is_server); !idle.empty()) {
    Lease lease(idle.back());
    idle.pop_back();
    return lease;
  }
  std::unique_ptr<MemifPort> port(new MemifPort(is_server));
  if (absl::Status status = port->Create(scratch_path); !status.ok()) return status;
  return Lease(port.release());
}

absl::Status MemifPort::Create(const std::string& scratch_path) {
  if (is_server_) {
    unlink(scratch_path.c_str());
  } else {
    listener_ = ListenAt(scratch_path);
    if (listener_.valid()) socket_ = HideSocket(scratch_path);
    if (!socket_.valid()) return os::SystemError(absl::StrCat("listen at ", scratch_path), errno);
  }
  absl::StatusOr<std::unique_ptr<Port>> port = Port::CreateVirtual(
      "net_memif",
      absl::StrCat("role=", is_server_ ? "server" : "client",
                   ",socket-abstract=no,socket=", is_server_ ? scratch_path : socket_.Path(),
                   ",bsize=", kMemifSlotBytes, ",rsize=", kSlotsLog2));
  if (!port.ok()) return port.status();
  port_ = *std::move(port);
  if (is_server_) socket_ = HideSocket(scratch_path);
  if (!socket_.valid()) return os::SystemError(absl::StrCat("open ", scratch_path), errno);

  Port::Options options{.descriptors = 0,
                        .pool = {.buffers = 1024, .frame_bytes = kMemifBufferBytes}};
  options.conf.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  absl::Status status = port_->Configure(options);
  if (status.ok()) queue().SetUp(false);
  return status;
}

Descriptor MemifPort::Connect() {
  // A client's driver connects as it starts.
  port_->Stop();
  if (!port_->Start().ok()) return {};
  return is_server_ ? ConnectTo(socket_.Path()) : AcceptFrom(listener_);
}

}  // namespace skua::dpdk
