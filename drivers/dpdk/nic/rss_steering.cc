// Steering for a NIC that has no flow rules.
//
// Toeplitz's hash adds a 32-bit window of the key for each bit that is set in its input, which for
// UDP is two hosts, the source port and the destination port. A key with a single bit set therefore
// copies part of the input, reversed. Ours copies the low bits of the destination port to the bits
// that index the redirection table, so an entry of that table stands for a set of our ports.

#include <rte_ethdev.h>

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include "dpdk/nic/steering.h"

namespace skua::dpdk {
namespace {

constexpr size_t kHashedBits = 96;
constexpr size_t kWindowBits = 32;

class RssSteering final : public Steering {
 public:
  explicit RssSteering(const Port& port)
      : port_id_(port.id()),
        queues_(port.queues().size()),
        index_bits_(std::countr_zero(port.info().reta_size)),
        key_(port.info().hash_key_size),
        entries_(port.info().reta_size) {
    const size_t bit = kHashedBits - 1 + kWindowBits - index_bits_;
    key_[bit / 8] = 0x80U >> bit % 8;
  }

  // Each queue has its share of the entries.
  bool Suits(uint16_t udp_port, uint16_t queue) const override {
    const Entry& entry = entries_[IndexOf(udp_port)];
    return IndexOf(udp_port) % queues_ == queue && (entry.ports == 0 || entry.queue == queue);
  }

  bool Add(uint16_t udp_port, uint16_t queue) override {
    Entry& entry = entries_[IndexOf(udp_port)];
    if (entry.ports++ != 0 || entry.queue == queue) return entry.queue == queue;
    entry.queue = queue;
    return lost_ || WriteTable();
  }

  void Remove(uint16_t udp_port) override {
    Entry& entry = entries_[IndexOf(udp_port)];
    if (--entry.ports != 0 || entry.queue == 0) return;
    entry.queue = 0;
    if (!lost_) WriteTable();
  }

  void Lose() override { lost_ = true; }

  bool Restore() override {
    lost_ = false;
    // The table first: whatever becomes of the key, no frame then lands on a queue of nobody's.
    // gve takes a table only once it has a key.
    const bool has_table = WriteTable();
    return WriteKey() && (has_table || WriteTable());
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

  bool WriteKey() {
    const auto bytes = static_cast<uint8_t>(key_.size());
    rte_eth_rss_conf hash{
        .rss_key = key_.data(), .rss_key_len = bytes, .rss_hf = RTE_ETH_RSS_NONFRAG_IPV4_UDP};
    if (rte_eth_dev_rss_hash_update(port_id_, &hash) != 0) return false;
    // A device may accept a key and keep its own.
    std::vector<uint8_t> kept(bytes);
    hash.rss_key = kept.data();
    return rte_eth_dev_rss_hash_conf_get(port_id_, &hash) == 0 && kept == key_;
  }

  bool WriteTable() const {
    std::vector<rte_eth_rss_reta_entry64> groups(entries_.size() / RTE_ETH_RETA_GROUP_SIZE,
                                                 {.mask = UINT64_MAX});
    for (size_t index = 0; index < entries_.size(); ++index) {
      groups[index / RTE_ETH_RETA_GROUP_SIZE].reta[index % RTE_ETH_RETA_GROUP_SIZE] =
          entries_[index].queue;
    }
    return rte_eth_dev_rss_reta_update(port_id_, groups.data(), entries_.size()) == 0;
  }

  uint16_t port_id_;
  size_t queues_;
  size_t index_bits_;
  std::vector<uint8_t> key_;
  std::vector<Entry> entries_;
  bool lost_ = false;
};

}  // namespace

bool OffersRss(const rte_eth_dev_info& info) {
  return (info.flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_UDP) != 0 &&
         info.hash_key_size >= (kHashedBits + kWindowBits) / 8 &&
         std::has_single_bit(info.reta_size) && info.reta_size >= RTE_ETH_RETA_GROUP_SIZE;
}

std::unique_ptr<Steering> SteerByRss(const Port& port) {
  auto steering = std::make_unique<RssSteering>(port);
  if (!steering->Restore()) return nullptr;
  return steering;
}

}  // namespace skua::dpdk
