#include "verbs/location.h"

#include <netinet/ip.h>

#include <algorithm>
#include <bit>

#include "verbs/frame.h"

namespace skua::verbs {
namespace {

constexpr uint64_t kQuestionPrefix = 0x01'01'56'6b'53;
constexpr uint64_t kAnswerPrefix = 0x02'01'56'6b'53;

static_assert(sizeof(uint64_t) + sizeof(Location) == Notice::kBytes);

}  // namespace

std::optional<Notice> Notice::Parse(base::Bytes bytes) {
  if (bytes.size() != kBytes) return std::nullopt;
  const auto prefix = base::Load<uint64_t>(bytes.data());
  const auto sender = base::Load<Location>(bytes.data() + sizeof prefix);
  // Queue pairs 0 and 1 are the fabric's own, and the last number means multicast.
  if ((prefix != kQuestionPrefix && prefix != kAnswerPrefix) || sender.queue_pair < 2 ||
      sender.queue_pair >= 0xffffff || !std::has_single_bit(sender.mtu) ||
      sender.mtu < kSmallestMtu || sender.mtu > kLargestMtu) {
    return std::nullopt;
  }
  return Notice{prefix == kQuestionPrefix, sender};
}

std::array<std::byte, Notice::kBytes> Notice::Encode() const {
  std::array<std::byte, kBytes> bytes;
  base::Store(bytes.data(), question ? kQuestionPrefix : kAnswerPrefix);
  base::Store(bytes.data() + sizeof(uint64_t), location);
  return bytes;
}

ibv_ah_attr RouteTo(const Location& remote, uint8_t port, uint8_t gid_index, Service service) {
  ibv_ah_attr route{};
  route.dlid = remote.lid;
  route.port_num = port;
  route.is_global = 1;
  std::ranges::copy(remote.gid, route.grh.dgid.raw);
  route.grh.sgid_index = gid_index;
  route.grh.hop_limit = 64;
  route.grh.traffic_class = service.dscp << 2U | (remote.lid == 0 ? IPTOS_ECN_ECT0 : 0U);
  route.sl = service.level;
  return route;
}

}  // namespace skua::verbs
