// The floor: bare DPDK on the same link, with no protocol and no checksum. It runs on the EAL's
// main lcore, in bursts of 32, and copies each payload from and to a user's buffer.

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <sched.h>

#include <cstring>
#include <string>
#include <vector>

#include "bench/pair/loops.h"
#include "bench/pair/session.h"
#include "common/units.h"

namespace skua::bench {
namespace {

constexpr uint16_t kPort = 0;
constexpr size_t kBurst = 32;
constexpr size_t kSmallFrameBytes = 96;
constexpr size_t kSmallWindow = 256;

// Broadcast, from a local address, with the EtherType for experiments.
constexpr uint8_t kHeader[RTE_ETHER_HDR_LEN] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2,
                                                0,    0,    0,    0,    1,    0x88, 0xb5};

struct PortOptions {
  std::string vdev;
  size_t mtu = 1500;
  size_t bulk_window = 256;
};

void Require(bool success, const std::string& what) {
  if (!success) Die("floor: cannot " + what);
}

rte_mempool* OpenPort(const PortOptions& options) {
  std::vector<std::string> words = {"floor",
                                    "--no-huge",
                                    "-m",
                                    "256",
                                    "--no-pci",
                                    "--no-shconf",
                                    "--no-telemetry",
                                    "--log-level",
                                    "*:error",
                                    "--lcores",
                                    "0@" + std::to_string(sched_getcpu()),
                                    "--vdev",
                                    options.vdev};
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  Require(rte_eal_init(static_cast<int>(arguments.size()), arguments.data()) >= 0, "start the EAL");
  Require(rte_eth_dev_is_valid_port(kPort) == 1, "open " + options.vdev);

  const size_t room = std::max<size_t>(options.mtu + RTE_ETHER_HDR_LEN, RTE_MBUF_DEFAULT_DATAROOM);
  rte_mempool* pool =
      rte_pktmbuf_pool_create("frames", 8191, 256, 0, RTE_PKTMBUF_HEADROOM + room, SOCKET_ID_ANY);
  Require(pool != nullptr, "make a pool");
  const rte_eth_conf configuration = {};
  Require(rte_eth_dev_configure(kPort, 1, 1, &configuration) == 0 &&
              rte_eth_rx_queue_setup(kPort, 0, 1024, SOCKET_ID_ANY, nullptr, pool) == 0 &&
              rte_eth_tx_queue_setup(kPort, 0, 1024, SOCKET_ID_ANY, nullptr) == 0,
          "configure the port");
  return pool;
}

// The server goes first, since a memif client needs someone to call.
void StartPort(Session& session) {
  if (session.is_client()) session.Barrier();
  Require(rte_eth_dev_start(kPort) == 0, "start the port");
  if (!session.is_client()) session.Barrier();
  for (rte_eth_link link = {}; link.link_status != RTE_ETH_LINK_UP; sched_yield()) {
    Require(rte_eth_link_get_nowait(kPort, &link) == 0, "read the link's state");
  }
}

// Its unit is the frame. Successive frames walk through a message, and start again at its end.
class FrameWire {
 public:
  FrameWire(rte_mempool* pool, size_t mtu, size_t send_size, size_t receive_size)
      : pool_(pool), mtu_(mtu), outgoing_(send_size), incoming_(receive_size) {}

  size_t Send(size_t count) {
    if (built_ == taken_) Build(std::min(count, kBurst));
    const size_t taken = rte_eth_tx_burst(kPort, 0, frames_ + taken_, built_ - taken_);
    taken_ += taken;
    return taken;
  }

  void Expect() {}

  size_t Poll() {
    rte_mbuf* frames[kBurst];
    const size_t count = rte_eth_rx_burst(kPort, 0, frames, kBurst);
    if (count == 0) return 0;
    size_t ours = 0;
    for (const rte_mbuf* frame : std::span(frames, count)) {
      const char* data = rte_pktmbuf_mtod(frame, const char*);
      if (std::memcmp(data, kHeader, sizeof(kHeader)) != 0) continue;
      const std::span<char> piece = incoming_.Next(mtu_);
      std::memcpy(piece.data(), data + sizeof(kHeader), piece.size());
      ++ours;
    }
    rte_pktmbuf_free_bulk(frames, count);
    return ours;
  }

 private:
  class Message {
   public:
    explicit Message(size_t size) : bytes_(size, 1) {}

    std::span<char> Next(size_t most) {
      if (offset_ == bytes_.size()) offset_ = 0;
      const std::span piece(bytes_.data() + offset_, std::min(most, bytes_.size() - offset_));
      offset_ += piece.size();
      return piece;
    }

   private:
    std::vector<char> bytes_;
    size_t offset_ = 0;
  };

  void Build(size_t count) {
    Require(rte_pktmbuf_alloc_bulk(pool_, frames_, count) == 0, "allocate frames");
    for (rte_mbuf* frame : std::span(frames_, count)) {
      const std::span<char> piece = outgoing_.Next(mtu_);
      char* data = rte_pktmbuf_mtod(frame, char*);
      std::memcpy(data, kHeader, sizeof(kHeader));
      std::memcpy(data + sizeof(kHeader), piece.data(), piece.size());
      frame->pkt_len = frame->data_len = std::max(sizeof(kHeader) + piece.size(), kSmallFrameBytes);
    }
    built_ = count;
    taken_ = 0;
  }

  rte_mempool* pool_;
  size_t mtu_;
  Message outgoing_;
  Message incoming_;
  rte_mbuf* frames_[kBurst] = {};
  size_t built_ = 0;
  size_t taken_ = 0;
};

Figures RunFloorTrial(const Trial& trial, rte_mempool* pool, const PortOptions& options,
                      Session& session) {
  const size_t frames = std::max<size_t>((trial.size + options.mtu - 1) / options.mtu, 1);
  const bool latency = trial.kind == "latency";
  Require(latency ? frames == 1 : trial.kind == "stream", "run " + trial.name);
  const bool small = trial.size <= options.mtu / 4;
  const Shape shape =
      latency ? Shape::PingPong() : Shape::Stream(small ? kSmallWindow : options.bulk_window);
  const size_t answer_size = latency ? trial.size : 1;
  if (!session.is_client()) {
    FrameWire wire(pool, options.mtu, answer_size, trial.size);
    Answer(wire, shape, session);
    return {};
  }
  FrameWire wire(pool, options.mtu, trial.size, answer_size);
  const Stopwatch stopwatch = Drive(wire, shape, session);
  return latency ? stopwatch.HalfRoundTrips() : stopwatch.Throughput(trial.size, frames);
}

void RunFloor(std::span<char* const> arguments) {
  apps::CommandLine line(
      "floor", "[OPTION...] latency:SIZE|stream:SIZE...",
      "One end of a bare DPDK benchmark. bench/compare starts both.",
      "  floor --role server --meet /tmp/meet --vdev net_af_xdp0,iface=eth1 latency:64\n");
  PortOptions options;
  line.Add("vdev", "STRING", "The port, as the EAL takes it", apps::Into(options.vdev));
  line.Add("mtu", "BYTES", "The payload of a full frame", apps::Into(options.mtu, apps::ParseSize));
  line.Add("bulk-window", "N", "Large frames in flight",
           apps::Into(options.bulk_window, apps::ParseCount));
  Session session(line, arguments);
  rte_mempool* pool = OpenPort(options);
  StartPort(session);
  session.Run([&](const Trial& trial) { return RunFloorTrial(trial, pool, options, session); },
              [] {});
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) {
  skua::bench::RunFloor({words + 1, words + count});
  // A memif port cannot be closed safely while its peer is hanging up.
  std::_Exit(0);
}
