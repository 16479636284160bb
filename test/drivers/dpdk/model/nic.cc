#include "drivers/dpdk/model/nic.h"

#include <gtest/gtest.h>
#include <rte_cycles.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <random>
#include <utility>

namespace skua::test {
namespace {

constexpr size_t kIpAt = sizeof(net::EthernetHeader);

// An untagged UDP frame's two hosts and two ports, as RSS hashes them. Empty for any other frame.
base::Bytes TupleOf(const ModelNic::Frame& frame) {
  const uint16_t type = base::Load<net::EthernetHeader>(frame.data()).type.value();
  const auto is_udp = [&](size_t at) { return frame[kIpAt + at] == std::byte{net::kProtocolUdp}; };
  if (type == net::kTypeIpv4 && is_udp(offsetof(net::Ipv4Header, protocol))) {
    return {&frame[kIpAt + offsetof(net::Ipv4Header, source)], 12};
  }
  if (type == net::kTypeIpv6 && is_udp(offsetof(net::Ipv6Header, next_header))) {
    return {&frame[kIpAt + offsetof(net::Ipv6Header, source)], 36};
  }
  return {};
}

uint16_t SumOf(base::Bytes bytes, uint32_t sum = 0) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    sum += std::to_integer<uint32_t>(bytes[at]) << (at % 2 == 0 ? 8U : 0U);
  }
  while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
  return sum;
}

// Finishes the UDP checksum if the mbuf asks for it, and returns whether the frame's is then sound.
bool SettleChecksum(const rte_mbuf& mbuf, ModelNic::Frame& frame) {
  if ((mbuf.ol_flags & RTE_MBUF_F_TX_L4_MASK) == RTE_MBUF_F_TX_UDP_CKSUM) {
    const base::MutableBytes udp = std::span(frame).subspan(mbuf.l2_len + mbuf.l3_len);
    const uint16_t sum = SumOf(udp);
    base::Store(&udp[offsetof(net::UdpHeader, checksum)], net::Big16(sum == 0xffff ? sum : ~sum));
  }
  const base::Bytes tuple = TupleOf(frame);
  if (tuple.empty()) return true;
  const auto udp = base::Load<net::UdpHeader>(&tuple[tuple.size() - 4]);
  if (udp.checksum.value() == 0) return tuple.size() == 12;
  return SumOf({tuple.data(), &std::as_const(frame).back() + 1},
               net::kProtocolUdp + udp.total_bytes.value()) == 0xffff;
}

uint32_t Toeplitz(const std::vector<uint8_t>& key, base::Bytes input) {
  const auto key_bit = [&](size_t bit) -> uint32_t { return key[bit / 8] >> (7 - bit % 8) & 1U; };
  uint32_t window = 0;
  for (size_t bit = 0; bit < 32; ++bit) window = window << 1U | key_bit(bit);
  uint32_t hash = 0;
  for (size_t bit = 0; bit < input.size() * 8; ++bit) {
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
    if (!SettleChecksum(*mbuf, frame)) nic.Misuse("a wrong UDP checksum");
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
  groups.clear();
  hears_all_groups = isolated = false;
  mtu = RTE_ETHER_MTU;
  key.resize(habits->key_bytes);
  std::ranges::generate(key, std::minstd_rand(key.size() + 1));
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
  const base::Bytes tuple = TupleOf(frame);
  if (tuple.empty()) return isolated ? -1 : 0;
  const bool ipv6 = tuple.size() == 36;
  const uint16_t port = base::Load<net::Big16>(&tuple[tuple.size() - 2]).value();
  const auto host = ipv6 ? base::IpHost::FromIpv6(&tuple[16])
                         : base::IpHost::FromIpv4(base::Load<net::Big32>(&tuple[4]).value());
  for (const Rule& rule : rules) {
    if (rule.udp_port == port && rule.host == host) {
      return rule.queues[Toeplitz(key, tuple) % table.size() % rule.queues.size()];
    }
  }
  if (isolated) return -1;
  const uint64_t kind = ipv6 ? RTE_ETH_RSS_NONFRAG_IPV6_UDP : RTE_ETH_RSS_NONFRAG_IPV4_UDP;
  if (conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS || (conf.rx_adv_conf.rss_conf.rss_hf & kind) == 0) {
    return 0;
  }
  return static_cast<int>(table[Toeplitz(key, tuple) % table.size()] % queues.size());
}

void ModelNic::Accept(const Frame& frame) {
  const net::Mac to = base::Load<net::EthernetHeader>(frame.data()).destination;
  const bool wanted = to == mac || to == net::kBroadcastMac || groups.contains(to) ||
                      (hears_all_groups && !net::IsStation(to));
  if (!started || !carrier || broken || !wanted || frame.size() > mtu + net::kMaxEthernetBytes) {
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
