#include "drivers/dpdk/model/nic.h"

#include <gtest/gtest.h>
#include <rte_cycles.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace skua::test {
namespace {

constexpr size_t kHostsAt = sizeof(net::EthernetHeader) + offsetof(net::Ipv4Header, source);
constexpr size_t kHashedBytes = 12;

uint32_t Toeplitz(const std::vector<uint8_t>& key, const std::byte* input) {
  const auto key_bit = [&](size_t bit) -> uint32_t { return key[bit / 8] >> (7 - bit % 8) & 1U; };
  uint32_t window = 0;
  for (size_t bit = 0; bit < 32; ++bit) window = window << 1U | key_bit(bit);
  uint32_t hash = 0;
  for (size_t bit = 0; bit < kHashedBytes * 8; ++bit) {
    if ((std::to_integer<unsigned>(input[bit / 8]) >> (7 - bit % 8) & 1U) != 0) hash ^= window;
    window = window << 1U | key_bit(bit + 32);
  }
  return hash;
}

uint16_t ReceiveBurst(void* data, rte_mbuf** mbufs, uint16_t wanted) {
  const std::lock_guard lock(ModelNic::Mutex());
  auto& queue = *static_cast<ModelNic::QueuePair*>(data);
  ModelNic& nic = *queue.nic;
  if (!nic.started) nic.Misuse("a poll of a stopped port");
  if (!nic.started || nic.broken) return 0;
  queue.pollers.insert(std::this_thread::get_id());
  size_t ready = queue.arrived.size();
  if (nic.habits->batches_until_disarmed && nic.conf.intr_conf.rxq != 0 && !queue.ever_disarmed &&
      !queue.armed) {
    ready -= ready % 4;
  }
  uint16_t count = 0;
  for (; count < std::min<size_t>(wanted, ready); ++count) {
    if (mbufs[count] = rte_pktmbuf_alloc(queue.pool); mbufs[count] == nullptr) break;
    const ModelNic::Frame& frame = queue.arrived.front();
    std::memcpy(rte_pktmbuf_append(mbufs[count], frame.size()), frame.data(), frame.size());
    queue.arrived.pop_front();
  }
  return count;
}

uint16_t TransmitBurst(void* data, rte_mbuf** mbufs, uint16_t count) {
  const std::lock_guard lock(ModelNic::Mutex());
  auto& queue = *static_cast<ModelNic::QueuePair*>(data);
  ModelNic& nic = *queue.nic;
  if (!nic.started) nic.Misuse("a send on a stopped port");
  if (!nic.started) return 0;
  for (rte_mbuf* mbuf : std::span(mbufs, count)) {
    if (mbuf->nb_segs > 1 && (nic.conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) == 0) {
      nic.Misuse("a chain that was not configured");
    }
    ModelNic::Frame frame;
    for (const rte_mbuf* part = mbuf; part != nullptr; part = part->next) {
      const auto* bytes = rte_pktmbuf_mtod(part, const std::byte*);
      frame.insert(frame.end(), bytes, bytes + part->data_len);
    }
    nic.Send(frame);
    queue.sent.push_back(mbuf);
  }
  nic.ReleaseSent(queue, nic.habits->cleanup == Habits::Cleanup::kByEmptyBurst ? 0 : 32);
  return count;
}

void RunWatchdog(rte_timer* /*timer*/, void* context) {
  auto& nic = *static_cast<ModelNic*>(context);
  if (nic.broken) nic.Raise(RTE_ETH_EVENT_INTR_RESET);
}

}  // namespace

std::recursive_mutex& ModelNic::Mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

std::array<ModelNic*, RTE_MAX_ETHPORTS>& ModelNic::Ports() {
  static std::array<ModelNic*, RTE_MAX_ETHPORTS> ports{};
  return ports;
}

ModelNic& ModelNic::Named(std::string_view name) {
  const std::lock_guard lock(Mutex());
  for (ModelNic* nic : Ports()) {
    if (nic != nullptr && nic->name == name) return *nic;
  }
  throw std::out_of_range("no model is named " + std::string(name));
}

int ModelNic::Start() {
  if (arguments.contains("dqo")) Misuse("a start in the DQO format");
  if (conf.intr_conf.rxq != 0 && !habits->has_interrupts) return -ENOTSUP;
  if (arguments.contains("starts") && queues.size() > std::stoul(arguments["starts"])) {
    return arguments.contains("errno") ? -std::stoi(arguments["errno"]) : -EIO;
  }
  queue_pointers.clear();
  for (QueuePair& queue : queues) {
    queue.posted.resize(kRingSlots);
    if (rte_pktmbuf_alloc_bulk(queue.pool, queue.posted.data(), kRingSlots) != 0) {
      Misuse("a start with an empty pool");
    }
    queue.interrupt = os::Descriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    queue.ever_disarmed = false;
    queue_pointers.push_back(&queue);
  }
  static std::array<void*, RTE_MAX_QUEUES_PER_PORT> no_callbacks{};
  auto& calls = rte_eth_fp_ops[id];
  calls.rx_pkt_burst = ReceiveBurst;
  calls.tx_pkt_burst = TransmitBurst;
  calls.rxq = calls.txq = {queue_pointers.data(), no_callbacks.data()};
  if (habits->has_watchdog) {
    rte_timer_subsystem_init();
    rte_timer_reset(&watchdog, rte_get_timer_hz() / 100, PERIODICAL, rte_lcore_id(), RunWatchdog,
                    this);
  }
  started = true;
  return 0;
}

void ModelNic::Stop() {
  if (!std::exchange(started, false)) return;
  if (habits->has_watchdog) rte_timer_stop_sync(&watchdog);
  stalled = false;
  for (QueuePair& queue : queues) {
    rte_pktmbuf_free_bulk(queue.posted.data(), queue.posted.size());
    queue.arrived.clear();
    ReleaseSent(queue, 0);
  }
}

void ModelNic::ForgetSettings() {
  rules.clear();
  isolated = false;
  mtu = RTE_ETHER_MTU;
  key.assign(habits->key_bytes, 0x6d);
  key_was_set = false;
  table.resize(habits->table_size);
  for (size_t index = 0; index < table.size(); ++index) table[index] = index;
}

void ModelNic::ReleaseSent(QueuePair& queue, size_t keep) {
  for (; queue.sent.size() > keep && !stalled; queue.sent.pop_front()) {
    rte_pktmbuf_free(queue.sent.front());
  }
}

void ModelNic::Send(const Frame& frame) const {
  if (!carrier || broken || frame.size() > mtu + net::kMaxEthernetBytes) return;
  for (ModelNic* other : Ports()) {
    if (other != nullptr && other != this) other->Accept(frame);
  }
}

// Negative if the frame is left to the kernel.
int ModelNic::QueueFor(const Frame& frame) const {
  const bool is_udp =
      base::Load<net::EthernetHeader>(frame.data()).type.value() == net::kTypeIpv4 &&
      frame[sizeof(net::EthernetHeader) + offsetof(net::Ipv4Header, protocol)] ==
          std::byte{net::kProtocolUdp};
  if (is_udp) {
    const uint16_t port = base::Load<net::Big16>(&frame[kHostsAt + 10]).value();
    const auto rule = std::ranges::find(rules, port, &Rule::udp_port);
    if (rule != rules.end()) return rule->queue;
  }
  if (isolated) return -1;
  if (!is_udp || conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) return 0;
  return static_cast<int>(table[Toeplitz(key, &frame[kHostsAt]) % table.size()] % queues.size());
}

void ModelNic::Accept(const Frame& frame) {
  const net::Mac to = base::Load<net::EthernetHeader>(frame.data()).destination;
  if (!started || !carrier || broken || (to != mac && to != net::kBroadcastMac) ||
      frame.size() > mtu + net::kMaxEthernetBytes) {
    return;
  }
  const int index = QueueFor(frame);
  if (index < 0) {
    ++left_to_kernel;
  } else if (QueuePair& queue = queues[index]; queue.arrived.size() == kRingSlots) {
    ++missed;
  } else {
    queue.arrived.push_back(frame);
    if (queue.armed) eventfd_write(queue.interrupt.get(), 1);
  }
}

void ModelNic::Misuse(const std::string& what) const { ADD_FAILURE() << name << ": " << what; }

void ModelNic::NoteSlowCall(const std::string& what) {
  ++slow_calls;
  for (const QueuePair& queue : queues) {
    if (queue.pollers.contains(std::this_thread::get_id())) Misuse(what + " on a polling thread");
  }
}

void ModelNic::Raise(rte_eth_event_type event) {
  std::unique_lock lock(Mutex());
  const auto found = callbacks.find(event);
  if (found == callbacks.end()) return;
  const Callback callback = found->second;
  lock.unlock();
  callback.function(id, event, callback.context, nullptr);
}

}  // namespace skua::test
