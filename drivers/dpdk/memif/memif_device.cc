// memif: DPDK's shared-memory wire between two processes.
//
// Side 1 is the protocol's server and side 2 its client. Each has a fixed address on the wire, but
// to users the two are one host, 127.0.0.1, so that nothing depends on who started first.

#include <rte_ethdev.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/kinds.h"
#include "dpdk/memif/control_socket.h"
#include "dpdk/memif/meeting_point.h"
#include "dpdk/memif/relay.h"
#include "dpdk/port.h"

namespace skua::dpdk {
namespace {

constexpr uint32_t kMemifSubnet = 0xa9fe5300;  // 169.254.83.0/24
constexpr uint32_t kMemifMtu = 9000;
constexpr size_t kMemifSlotsLog2 = 8;

// A frame in each slot, since the driver mishandles chains of them. An odd number of cache lines.
constexpr size_t kMemifSlotBytes = 141 * 64;
static_assert(kMemifSlotBytes >= kMemifMtu + sizeof(net::EthernetHeader));

// The driver never closes a socket that it listens on. So the process has one for good, kept by a
// port that is never started, and every server port is an interface on it.
struct SharedListener {
  std::string first_path;  // What the driver knows it by.
  Descriptor handle;
  std::unique_ptr<Port> keeper;
  uint32_t last_interface_id = 0;
};

absl::StatusOr<SharedListener*> GetSharedListener(const std::string& scratch_path) {
  static auto* const listener = new SharedListener;
  if (listener->keeper != nullptr) return listener;
  unlink(scratch_path.c_str());
  absl::StatusOr<std::unique_ptr<Port>> keeper = Port::CreateVirtual(
      "net_memif", absl::StrCat("role=server,id=0,socket-abstract=no,socket=", scratch_path));
  if (!keeper.ok()) return keeper.status();
  *listener = {scratch_path, HideSocket(scratch_path), *std::move(keeper)};
  return listener;
}

class MemifDevice final : public Device {
 public:
  explicit MemifDevice(std::unique_ptr<MeetingPoint> point) : point_(std::move(point)) {}

  absl::Status Start();

  Assignment Assign(Seat /*seat*/) override { return {&queue(), {&queue()}}; }

  absl::Status Reserve(uint16_t port, Seat /*seat*/) override {
    if (point_->LockPort(port)) return absl::OkStatus();
    return absl::AlreadyExistsError(
        absl::StrCat("port ", port, " is in use by the other process on this memif wire"));
  }

  void Unreserve(uint16_t port) override { point_->UnlockPort(port); }

  void Tend(base::Time /*now*/, const link::Environment& environment) override {
    const bool connected = connected_.load(std::memory_order_relaxed);
    if (connected == reported_.load(std::memory_order_relaxed)) return;
    reported_ = connected;
    environment.log(LogLevel::kInfo, connected ? "memif: the other process has joined the wire"
                                               : "memif: the other process has left the wire");
  }

  base::Duration Arm(Queue& ring, Seat seat) override {
    // Every link is woken when the wire comes up.
    if (!ring.up() || (doorbell_ != nullptr && doorbell_->Arm())) return base::Duration::max();
    return Device::Arm(ring, seat);
  }

  void Disarm(Queue& ring) override {
    if (ring.up() && doorbell_ != nullptr) doorbell_->Disarm();
  }

 private:
  bool is_server() const { return point_->side() == 1; }
  Queue& queue() const { return *port_->queues().front(); }

  absl::StatusOr<std::string> RoleArguments();
  Descriptor ConnectToPort();
  void OnUp(Doorbell* doorbell);
  void OnDown();

  std::unique_ptr<MeetingPoint> point_;
  uint32_t interface_id_ = 0;
  std::string server_path_;
  Descriptor client_listener_;  // Where a client port connects.
  Descriptor client_handle_;
  std::unique_ptr<Port> port_;

  Doorbell* doorbell_ = nullptr;  // Changes only while the queue is down.
  std::atomic<bool> connected_ = false;
  std::atomic<bool> reported_ = false;
  std::unique_ptr<Relay> relay_;
};

absl::StatusOr<std::string> MemifDevice::RoleArguments() {
  if (is_server()) {
    const absl::StatusOr<SharedListener*> listener = GetSharedListener(point_->scratch_path());
    if (!listener.ok()) return listener.status();
    interface_id_ = ++(*listener)->last_interface_id;
    server_path_ = (*listener)->handle.Path();
    // Calling the name abstract spares it a check of its folder, which may be gone by now.
    return absl::StrCat("role=server,id=", interface_id_,
                        ",socket-abstract=yes,socket=", (*listener)->first_path);
  }
  client_listener_ = ListenAt(point_->scratch_path());
  if (client_listener_.valid()) client_handle_ = HideSocket(point_->scratch_path());
  if (!client_handle_.valid()) {
    return SystemError(absl::StrCat("listen at ", point_->scratch_path()), errno);
  }
  return absl::StrCat("role=client,socket-abstract=no,socket=", client_handle_.Path());
}

absl::Status MemifDevice::Start() {
  const auto side = static_cast<uint8_t>(point_->side());
  mutable_traits() = {.interface = {.mac = {0x02, 0x53, 0x4b, 0, 0, side},
                                    .host = kMemifSubnet + side,
                                    .prefix_bits = 24,
                                    .mtu = kMemifMtu},
                      .receive_capacity_bytes = (size_t{1} << (kMemifSlotsLog2 - 1)) * kMemifMtu,
                      .twin_host = kMemifSubnet + 3 - side,
                      .gathers = true};

  const absl::StatusOr<std::string> role = RoleArguments();
  if (!role.ok()) return role.status();
  absl::StatusOr<std::unique_ptr<Port>> port = Port::CreateVirtual(
      "net_memif", absl::StrCat(*role, ",bsize=", kMemifSlotBytes, ",rsize=", kMemifSlotsLog2));
  if (!port.ok()) return port.status();
  port_ = *std::move(port);
  // The rings hold no mbufs. A client is started for each connection.
  Port::Options options{.descriptors = 0,
                        .pool = {.buffers = 1024, .frame_bytes = kMemifSlotBytes}};
  options.conf.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  absl::Status status = port_->Configure(options);
  if (status.ok() && is_server()) status = port_->Start();
  if (!status.ok()) return status;
  queue().set_up(false);

  absl::StatusOr<std::unique_ptr<Relay>> relay =
      Relay::Start({.is_server = is_server(),
                    .socket_path = point_->socket_path(),
                    .interface_id = interface_id_,
                    .connect_to_port = [this] { return ConnectToPort(); },
                    .port_is_connected = [this] { return port_->LinkIsUp(); },
                    .on_up = [this](Doorbell* doorbell) { OnUp(doorbell); },
                    .on_down = [this] { OnDown(); }});
  if (!relay.ok()) return relay.status();
  relay_ = *std::move(relay);
  return absl::OkStatus();
}

Descriptor MemifDevice::ConnectToPort() {
  if (is_server()) return ConnectTo(server_path_);
  port_->Stop();
  return port_->Start().ok() ? AcceptFrom(client_listener_) : Descriptor();
}

void MemifDevice::OnUp(Doorbell* doorbell) {
  doorbell_ = doorbell;
  if (doorbell_ != nullptr) switchboard().Watch(doorbell_->descriptor());
  connected_ = true;
  SetQueueUp(queue(), true);
}

void MemifDevice::OnDown() {
  SetQueueUp(queue(), false);
  connected_ = false;
  if (doorbell_ != nullptr) switchboard().Unwatch(doorbell_->descriptor());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenMemif(const link::DeviceSpec& spec) {
  uint32_t side = 0;
  absl::Status status = spec.CheckOptions({"dir", "side"});
  status.Update(net::ReadNumberOption(spec, "side", 1, 2, side));
  if (!status.ok()) return status;
  const auto folder = spec.options.find("dir");
  absl::StatusOr<std::unique_ptr<MeetingPoint>> point =
      MeetingPoint::Enter(folder == spec.options.end() ? "" : folder->second, spec.name, side);
  if (!point.ok()) return point.status();

  auto device = std::make_unique<MemifDevice>(*std::move(point));
  status = EnsureEal();
  if (status.ok()) status = device->Start();
  if (!status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
