#include "dpdk/kernel/veth_peer.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <atomic>

#include "net/headers.h"
#include "os/netlink.h"

namespace skua::dpdk {
namespace {

std::optional<os::NetlinkMessage> AskAboutLink(uint32_t index,
                                               std::optional<uint32_t> in_namespace) {
  auto question = os::NetlinkMessage::Of(ifinfomsg{.ifi_index = static_cast<int>(index)});
  if (in_namespace) question.Add(IFLA_TARGET_NETNSID, *in_namespace);
  const auto answer = os::AskKernel(RTM_GETLINK, question, "ask about a veth");
  if (!answer.ok() || answer->messages.empty()) return std::nullopt;
  return answer->messages.front();
}

// Null unless the slot has a frame that the kernel has yet to take.
tpacket2_hdr* WaitingFrame(std::byte* slot) {
  auto* header = reinterpret_cast<tpacket2_hdr*>(slot);
  return std::atomic_ref(header->tp_status).load() == TP_STATUS_SEND_REQUEST ? header : nullptr;
}

}  // namespace

std::optional<uint32_t> MtuOfVethPeer(uint32_t interface) {
  const std::optional<os::NetlinkMessage> own = AskAboutLink(interface, std::nullopt);
  if (!own) return std::nullopt;
  const os::Attributes facts = own->attributes<ifinfomsg>();
  const std::optional<uint32_t> index = facts.Number(IFLA_LINK);
  const auto peer = index ? AskAboutLink(*index, facts.Number(IFLA_LINK_NETNSID)) : std::nullopt;
  return peer ? peer->attributes<ifinfomsg>().Number(IFLA_MTU) : std::nullopt;
}

TransmitRingView::TransmitRingView(int tap, size_t ring_bytes, size_t slot_bytes)
    : tap_(tap), slot_bytes_(slot_bytes) {
  void* rings = mmap(nullptr, 2 * ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, tap, 0);
  if (rings != MAP_FAILED) ring_ = {static_cast<std::byte*>(rings) + ring_bytes, ring_bytes};
}

bool TransmitRingView::IsStuck() {
  if (waiting_at_ && WaitingFrame(&ring_[*waiting_at_]) != nullptr) return true;
  waiting_at_.reset();
  for (size_t at = 0; at < ring_.size() && !waiting_at_; at += slot_bytes_) {
    if (WaitingFrame(&ring_[at]) != nullptr) waiting_at_ = at;
  }
  return false;
}

void TransmitRingView::Clear(uint32_t mtu) const {
  for (size_t at = 0; at < ring_.size(); at += slot_bytes_) {
    tpacket2_hdr* frame = WaitingFrame(&ring_[at]);
    // The peer then drops it as truncated.
    if (frame != nullptr && frame->tp_len > mtu + net::kMaxEthernetBytes) frame->tp_len = ETH_ZLEN;
  }
  send(tap_, nullptr, 0, MSG_DONTWAIT);
}

}  // namespace skua::dpdk
