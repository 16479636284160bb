// Steering for a NIC that has no flow rules.
//
// Toeplitz's hash adds a 32-bit window of the key for each bit that is set in its input, which for
// UDP is two hosts, the source port and the destination port. A key with a single bit set therefore
// copies part of the input, reversed. Ours copies the low bits of the destination port to the bits
// that index the redirection table, so an entry of that table stands for a set of our ports.
//
// IPv6's input is longer, and needs a bit of its own. With both families, IPv4's bit also copies
// part of bytes 10 and 11 of an IPv6 source. Frames from a host that has those set take a detour.
//
// That key cannot tell one client from another. So while shards have a port, the key is an ordinary
// one, the table holds their queues, and the frames of all other ports take a detour.

#include <rte_ethdev.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "dpdk/nic/rss_table.h"
#include "dpdk/nic/steering.h"

namespace skua::dpdk {
namespace {

constexpr size_t kWindowBits = 32;

struct HashedKind {
  bool ipv6;
  uint64_t flag;
  size_t bits;
};
constexpr std::array<HashedKind, 2> kHashedKinds = {
    {{false, RTE_ETH_RSS_NONFRAG_IPV4_UDP, 96}, {true, RTE_ETH_RSS_NONFRAG_IPV6_UDP, 288}}};

class RssSteering final : public Steering {
 public:
  RssSteering(const Port& port, uint64_t kinds)
      : port_id_(port.id()),
        kinds_(kinds),
        queues_(port.queues().size()),
        index_bits_(std::countr_zero(port.info().reta_size)),
        key_(port.info().hash_key_size),
        entries_(port.info().reta_size) {
    for (const HashedKind& kind : kHashedKinds) {
      if ((kinds & kind.flag) == 0) continue;
      const size_t bit = kind.bits - 1 + kWindowBits - index_bits_;
      key_[bit / 8] = 0x80U >> bit % 8;
    }
  }

  // Each queue has its share of the entries.
  bool Suits(uint16_t udp_port, uint16_t queue) const override {
    const Entry& entry = entries_[IndexOf(udp_port)];
    return IndexOf(udp_port) % queues_ == queue && (entry.ports == 0 || entry.queue == queue);
  }

  bool Add(const base::IpHost& /*host*/, uint16_t udp_port, uint16_t queue) override {
    Entry& entry = entries_[IndexOf(udp_port)];
    ++added_;
    if (entry.ports++ != 0 || entry.queue == queue) return entry.queue == queue;
    entry.queue = queue;
    return lost_ || !spread_.empty() || WriteTable();
  }

  void Remove(const base::IpHost& host, uint16_t udp_port) override {
    Entry& entry = entries_[IndexOf(udp_port)];
    --added_;
    const bool frees_entry = --entry.ports == 0 && std::exchange(entry.queue, 0) != 0;
    const bool was_spread = spread_.Erase(host, udp_port);
    if (lost_) return;
    if (was_spread) {
      WriteBoth();
    } else if (frees_entry && spread_.empty()) {
      WriteTable();
    }
  }

  bool Spread(const base::IpHost& host, uint16_t udp_port,
              std::span<const uint16_t> queues) override {
    if ((kinds_ & RssKindOf(host)) == 0) return false;
    const bool has_key = !spread_.empty();
    spread_.Set(host, udp_port, queues);
    if (lost_ || (has_key ? WriteTable() : WriteBoth())) return true;
    spread_.Erase(host, udp_port);
    WriteBoth();
    return false;
  }

  bool SpreadsOthers() const override { return !spread_.empty() && spread_.size() < added_; }

  void Lose() override { lost_ = true; }

  bool Restore() override {
    lost_ = false;
    return WriteBoth();
  }

 private:
  struct Entry {
    uint16_t queue = 0;
    uint32_t ports = 0;  // Bound ones that hash to it.
  };

  size_t IndexOf(uint16_t udp_port) const {
    size_t index = 0;
    for (size_t bit = 0; bit < index_bits_; ++bit) index = index << 1U | (udp_port >> bit & 1U);
    return index;
  }

  bool WriteBoth() const {
    // The table first: whatever becomes of the key, no frame then lands on a queue of nobody's.
    // gve takes a table only once it has a key.
    const bool has_table = WriteTable();
    return WriteKey() && (has_table || WriteTable());
  }

  bool WriteKey() const {
    std::vector<uint8_t> key = key_;
    if (!spread_.empty()) std::copy_n(OrdinaryRssKey(), key.size(), key.begin());
    const auto bytes = static_cast<uint8_t>(key.size());
    rte_eth_rss_conf hash{.rss_key = key.data(), .rss_key_len = bytes, .rss_hf = kinds_};
    if (rte_eth_dev_rss_hash_update(port_id_, &hash) != 0) return false;
    // A device may accept a key and keep its own.
    std::vector<uint8_t> kept(bytes);
    hash.rss_key = kept.data();
    return rte_eth_dev_rss_hash_conf_get(port_id_, &hash) == 0 && kept == key;
  }

  bool WriteTable() const {
    std::vector<uint16_t> table = spread_.Table(entries_.size());
    if (spread_.empty()) std::ranges::transform(entries_, table.begin(), &Entry::queue);
    return WriteRssTable(port_id_, table);
  }

  uint16_t port_id_;
  uint64_t kinds_;
  size_t queues_;
  size_t index_bits_;
  std::vector<uint8_t> key_;
  std::vector<Entry> entries_;
  size_t added_ = 0;
  SpreadPorts spread_;
  bool lost_ = false;
};

}  // namespace

uint64_t RssKinds(const rte_eth_dev_info& info, const net::Interface& interface) {
  if (!std::has_single_bit(info.reta_size) || info.reta_size < RTE_ETH_RETA_GROUP_SIZE) return 0;
  uint64_t kinds = 0;
  for (const HashedKind& kind : kHashedKinds) {
    if (interface.HasFamily(kind.ipv6) && info.hash_key_size >= (kind.bits + kWindowBits) / 8) {
      kinds |= info.flow_type_rss_offloads & kind.flag;
    }
  }
  return kinds;
}

std::unique_ptr<Steering> SteerByRss(const Port& port, const net::Interface& interface) {
  auto steering = std::make_unique<RssSteering>(port, RssKinds(port.info(), interface));
  if (!steering->Restore()) return nullptr;
  return steering;
}

}  // namespace skua::dpdk
