// memif: DPDK's shared-memory wire between two processes.
//
// Side 1 is the protocol's server and side 2 its client. Each has a fixed address on the wire, but
// to users the two are one host, 127.0.0.1, so that nothing depends on who started first.

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/kinds.h"
#include "dpdk/memif/meeting_point.h"
#include "dpdk/memif/memif_port.h"
#include "dpdk/memif/relay.h"

namespace skua::dpdk {
namespace {

constexpr uint32_t kMemifSubnet = 0xa9fe5300;  // 169.254.83.0/24

class MemifDevice final : public Device {
 public:
  explicit MemifDevice(std::unique_ptr<MeetingPoint> point) : point_(std::move(point)) {}

  absl::Status Start(const link::DeviceSpec& spec);

  Assignment Assign(Seat /*seat*/) override { return {&queue(), {&queue()}}; }

  absl::Status Reserve(const base::IpHost& /*host*/, uint16_t port, Seat /*seat*/) override {
    if (point_->LockPort(port)) return absl::OkStatus();
    return absl::AlreadyExistsError(
        absl::StrCat("port ", port, " is in use by the other process on this memif wire"));
  }

  void Unreserve(const base::IpHost& /*host*/, uint16_t port) override { point_->UnlockPort(port); }

  base::Duration Arm(Queue& ring) override {
    // Every link is woken when the wire comes up.
    if (!ring.up() || (doorbell_ != nullptr && doorbell_->Arm())) return base::Duration::max();
    return kSleepWithoutInterrupt;
  }

  void Disarm(Queue& ring) override {
    if (ring.up() && doorbell_ != nullptr) doorbell_->Disarm();
  }

 private:
  bool is_server() const { return point_->side() == 1; }
  Queue& queue() const { return port_->queue(); }

  void OnUp(Doorbell* doorbell);
  void OnDown();

  std::unique_ptr<MeetingPoint> point_;
  MemifPort::Lease port_;

  Doorbell* doorbell_ = nullptr;  // Changes only while the queue is down.
  bool connected_ = false;
  std::unique_ptr<Relay> relay_;
};

absl::Status MemifDevice::Start(const link::DeviceSpec& spec) {
  const auto side = static_cast<uint8_t>(point_->side());
  mutable_traits() = {
      .interface = {.mac = {0x02, 0x53, 0x4b, 0, 0, side},
                    .addresses = {{base::IpHost::FromIpv4(kMemifSubnet + side), 24}},
                    .mtu = MemifPort::kMtu},
      .receive_capacity_bytes = (size_t{1} << (MemifPort::kSlotsLog2 - 1)) * MemifPort::kMtu,
      .twin_host = kMemifSubnet + 3 - side,
      .gathers = true};
  if (absl::Status read = mutable_traits().interface.ApplyOptions(spec); !read.ok()) return read;

  absl::StatusOr<MemifPort::Lease> port = MemifPort::Obtain(is_server(), point_->NewScratchPath());
  if (!port.ok()) return port.status();
  port_ = *std::move(port);
  absl::StatusOr<std::unique_ptr<Relay>> relay =
      Relay::Start({.is_server = is_server(),
                    .socket_path = point_->socket_path(),
                    .connect_to_port = [this] { return port_->Connect(); },
                    .port_is_connected = [this] { return port_->is_connected(); },
                    .on_up = [this](Doorbell* doorbell) { OnUp(doorbell); },
                    .on_down = [this] { OnDown(); }});
  if (!relay.ok()) return relay.status();
  relay_ = *std::move(relay);
  return absl::OkStatus();
}

void MemifDevice::OnUp(Doorbell* doorbell) {
  doorbell_ = doorbell;
  if (doorbell_ != nullptr) demux().Watch(doorbell_->descriptor());
  connected_ = true;
  SetQueueUp(queue(), true);
  Say(LogLevel::kInfo, "memif: the other process has joined the wire");
}

void MemifDevice::OnDown() {
  {
    // The rings go with the other process, and its last frames may still be in ours.
    const Queue::Guard guard(queue(), Seat::kNobody);
    queue().Salvage(size_t{1} << MemifPort::kSlotsLog2);
  }
  SetQueueUp(queue(), false);
  if (std::exchange(connected_, false)) {
    Say(LogLevel::kInfo, "memif: the other process has left the wire");
  }
  if (doorbell_ != nullptr) demux().Unwatch(doorbell_->descriptor());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenMemif(const link::DeviceSpec& spec) {
  uint32_t side = 0;
  absl::Status status = spec.CheckOptions({"dir", "next_hop", "side", "eal", "telemetry"});
  status.Update(spec.ReadNumber("side", 1, 2, side));
  if (!status.ok()) return status;
  const auto folder = spec.options.find("dir");
  absl::StatusOr<std::unique_ptr<MeetingPoint>> point =
      MeetingPoint::Enter(folder == spec.options.end() ? "" : folder->second, spec.name, side);
  if (!point.ok()) return point.status();

  auto device = std::make_unique<MemifDevice>(*std::move(point));
  status = EnsureEal();
  if (status.ok()) status = device->Start(spec);
  if (!status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
