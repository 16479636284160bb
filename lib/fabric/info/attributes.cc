#include "fabric/info/attributes.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "cm/connection.h"
#include "datagram/datagram.h"
#include "fabric/errors.h"
#include "fabric/info/flags.h"
#include "fabric/info/traffic_class.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

constexpr uint64_t kMessageKinds = FI_MSG | FI_TAGGED;
constexpr uint64_t kMemoryKinds = FI_RMA | FI_ATOMIC;
constexpr uint64_t kMessageDirections = FI_SEND | FI_RECV;
constexpr uint64_t kMemoryDirections = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t kKinds = kMessageKinds | kMemoryKinds;
constexpr uint64_t kDirections = kMessageDirections | kMemoryDirections;
constexpr uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t kTransmitCaps =
    kKinds | FI_SEND | FI_READ | FI_WRITE | FI_NAMED_RX_CTX | FI_TRIGGER | FI_FENCE;
constexpr uint64_t kReceiveCaps = kKinds | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |
                                  FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR |
                                  FI_RMA_EVENT | FI_TRIGGER | kTaggedDirectedReceive |
                                  kTaggedMultiReceive | kExactDirectedReceive;
constexpr uint64_t kVectorCaps = FI_AV_USER_ID | FI_SHARED_AV;

// These change what a program's receives do, so nobody gets them unasked.
constexpr uint64_t kCapsOnRequest = FI_SOURCE_ERR | kTaggedMultiReceive | kExactDirectedReceive;

// Order after a long write makes later requests wait for it, so it is given only when asked for.
constexpr uint64_t kFreeOrder = FI_ORDER_SAS | FI_ORDER_RAS | FI_ORDER_WAS | FI_ORDER_SAR |
                                FI_ORDER_RAR | FI_ORDER_WAR | FI_ORDER_RMA_RAR | FI_ORDER_RMA_WAR |
                                FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |
                                FI_ORDER_ATOMIC_WAW;
constexpr uint64_t kAnyOrder = kFreeOrder | kOrderStrict | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW;

constexpr size_t kMaxObjects = 65'536;
constexpr size_t kMaxTransmitSize = 65'536;

struct Demand {
  const char* name;
  bool met;
};

const char* FirstUnmet(std::initializer_list<Demand> demands) {
  const auto* const unmet = std::ranges::find(demands, false, &Demand::met);
  return unmet == demands.end() ? nullptr : unmet->name;
}

template <typename T>
T GivenOr(T given, T otherwise) {
  return given != T{} ? given : otherwise;
}

uint64_t SupportedCapabilities(fi_ep_type type, uint32_t version) {
  if (type == FI_EP_DGRAM) {
    return FI_MSG | kMessageDirections | FI_SOURCE | FI_SOURCE_ERR | kReach | kVectorCaps;
  }
  uint64_t caps = kTransmitCaps | kReceiveCaps | kReach | kVectorCaps;
  if (version < kVersion2) caps &= ~kExactDirectedReceive;
  if (fi_version() < kVersion2) caps &= ~(kTaggedDirectedReceive | kTaggedMultiReceive);
  if (type == FI_EP_RDM) return caps;
  return caps & ~(FI_NAMED_RX_CTX | FI_DIRECTED_RECV | kTaggedDirectedReceive |
                  kExactDirectedReceive | FI_SOURCE | FI_SOURCE_ERR | kVectorCaps);
}

const char* NegotiateCapabilities(const Hints& hints, fi_ep_type type, fi_info& offer) {
  const uint64_t supported = SupportedCapabilities(type, hints.version);
  const uint64_t asked = hints.info.caps | hints.transmit.caps | hints.receive.caps;
  const uint64_t unknown = hints.version < kVersion2 ? kTaggedDirectedReceive : 0;
  uint64_t caps = asked == 0 ? supported & ~(kCapsOnRequest | unknown) : asked | kReach;
  if ((caps & kKinds) == 0) {
    if ((caps & kMemoryDirections) != 0 || (caps & kDirections) == 0) caps |= kMemoryKinds;
    if ((caps & kMessageDirections) != 0 || (caps & kDirections) == 0) caps |= kMessageKinds;
  }
  caps = WithImpliedCapabilities(caps & supported);
  if ((caps & FI_RECV) != 0) caps |= FI_MULTI_RECV & supported;
  offer.caps = caps;
  offer.tx_attr->caps = WithImpliedCapabilities(GivenOr(hints.transmit.caps, caps)) & kTransmitCaps;
  offer.rx_attr->caps = WithImpliedCapabilities(GivenOr(hints.receive.caps, caps)) & kReceiveCaps;
  return FirstUnmet({{"caps", Within(asked, supported)}});
}

// Skua needs no mode bit. It works in either of the two old modes, when one is asked for by name.
int ChooseRegionMode(const Hints& hints) {
  const int asked = hints.domain.mr_mode;
  if (hints.region_mode && (*hints.region_mode != 0 || (asked & kMrBasic) != 0))
    return *hints.region_mode;
  if (asked == kMrBasic || asked == kMrScalable) return asked;
  if (hints.version < FI_VERSION(1, 5)) return kMrScalable;
  return asked & kMrBasic;
}

// An offer is the library's own allocation, so it has the fields of the library's version.
void StoreDomainTail(const DomainTail& tail, fi_domain_attr& offer) {
  std::memcpy(reinterpret_cast<std::byte*>(&offer) + DomainTail::kOffset, &tail,
              DomainTail::BytesIn(fi_version()));
}

const char* NegotiateDomain(const Hints& hints, fi_ep_type type, uint64_t caps,
                            fi_domain_attr& offer) {
  const fi_domain_attr& asked = hints.domain;
  offer.domain = asked.domain;
  offer.threading = GivenOr(asked.threading, FI_THREAD_SAFE);
  offer.control_progress = GivenOr(asked.control_progress, FI_PROGRESS_AUTO);
  offer.data_progress = GivenOr(asked.data_progress, FI_PROGRESS_MANUAL);
  offer.resource_mgmt = GivenOr(asked.resource_mgmt, FI_RM_ENABLED);
  offer.av_type = asked.av_type;
  offer.mr_mode = ChooseRegionMode(hints);
  offer.mr_key_size = sizeof(uint64_t);
  offer.cq_data_size = sizeof(uint64_t);
  offer.cq_cnt = offer.ep_cnt = offer.cntr_cnt = kMaxObjects;
  offer.tx_ctx_cnt = offer.rx_ctx_cnt = kMaxContexts;
  offer.max_ep_tx_ctx = offer.max_ep_rx_ctx = type == FI_EP_RDM ? kMaxContexts : 1;
  offer.max_ep_stx_ctx = offer.max_ep_srx_ctx = kMaxObjects;
  offer.mr_iov_limit = 1;
  offer.mr_cnt = UINT32_MAX;
  offer.caps = kReach | ((caps | asked.caps) & kVectorCaps);
  StoreDomainTail({.tclass = asked.tclass,
                   .max_ep_auth_key = hints.domain_tail.max_ep_auth_key,
                   .max_cntr_value = UINT64_MAX,
                   .max_err_cntr_value = UINT64_MAX},
                  offer);
  static_assert(cm::kMaxConnectionDataBytes <= LastError::kMaxDataBytes);
  offer.max_err_data = std::max(asked.max_err_data, LastError::kMaxDataBytes);
  return FirstUnmet({
      {"domain caps", Within(asked.caps, offer.caps)},
      {"threading", asked.threading <= FI_THREAD_ENDPOINT},
      {"progress",
       std::max<int>(asked.control_progress, asked.data_progress) <= kProgressControlUnified},
      {"resource_mgmt", asked.resource_mgmt <= FI_RM_ENABLED},
      {"av_type", asked.av_type <= FI_AV_TABLE},
      {"max_group_id", hints.domain_tail.max_group_id == 0},
      {"domain tclass", DecodeTrafficClass(asked.tclass).has_value()},
      {"mr_key_size", asked.mr_key_size <= offer.mr_key_size},
      {"cq_data_size", asked.cq_data_size <= offer.cq_data_size},
      {"a count of objects", std::max({asked.cq_cnt, asked.ep_cnt, asked.cntr_cnt,
                                       asked.max_ep_stx_ctx, asked.max_ep_srx_ctx}) <= kMaxObjects},
      {"domain tx_ctx_cnt", asked.tx_ctx_cnt <= offer.tx_ctx_cnt},
      {"domain rx_ctx_cnt", asked.rx_ctx_cnt <= offer.rx_ctx_cnt},
      {"max_ep_tx_ctx", asked.max_ep_tx_ctx <= offer.max_ep_tx_ctx},
      {"max_ep_rx_ctx", asked.max_ep_rx_ctx <= offer.max_ep_rx_ctx},
      {"mr_iov_limit", asked.mr_iov_limit <= offer.mr_iov_limit},
      {"mr_cnt", asked.mr_cnt <= offer.mr_cnt},
  });
}

void DescribeReliable(const Hints& hints, fi_info& offer) {
  fi_ep_attr& endpoint = *offer.ep_attr;
  const bool by_alias = hints.endpoint.protocol == kProtocolReliableAlias;
  endpoint.protocol = by_alias ? kProtocolReliableAlias : kProtocolReliable;
  endpoint.max_msg_size = kMaxMessageBytes;
  endpoint.max_order_raw_size = endpoint.max_order_waw_size = kMaxMessageBytes;
  endpoint.max_order_war_size = message::kOrderedReadBytes;
  endpoint.mem_tag_format = GivenOr<uint64_t>(hints.endpoint.mem_tag_format, 0xaaaaaaaaaaaaaaaa);
  offer.tx_attr->msg_order = offer.rx_attr->msg_order =
      kFreeOrder | ((hints.transmit.msg_order | hints.receive.msg_order) & kAnyOrder);
  offer.tx_attr->inject_size = kMaxInjectBytes;
  offer.tx_attr->size = message::kMaxQueuedPerPeer;
  offer.tx_attr->rma_iov_limit = 1;
}

// Remote data needs a header, so only those who ask for it lose the plain UDP format.
void DescribeDatagram(const Hints& hints, size_t datagram_bytes, fi_info& offer) {
  fi_ep_attr& endpoint = *offer.ep_attr;
  const bool with_data =
      hints.domain.cq_data_size != 0 || hints.endpoint.protocol == kProtocolDatagramWithData;
  endpoint.protocol = with_data ? kProtocolDatagramWithData : uint32_t{FI_PROTO_UDP};
  endpoint.max_msg_size = datagram_bytes - (with_data ? datagram::kDatagramDataBytes : 0);
  if (!with_data) offer.domain_attr->cq_data_size = 0;
  if ((hints.info.mode & FI_MSG_PREFIX) != 0) {
    offer.mode = offer.tx_attr->mode = offer.rx_attr->mode = FI_MSG_PREFIX;
    endpoint.msg_prefix_size = kDatagramPrefixBytes;
  }
  offer.tx_attr->inject_size = endpoint.max_msg_size;
  offer.tx_attr->size = link::kMaxBurst;
}

const char* NegotiateEndpoint(const fi_ep_attr& asked, size_t max_contexts, fi_ep_attr& offer) {
  offer.protocol_version = 1;
  offer.tx_ctx_cnt = GivenOr<size_t>(asked.tx_ctx_cnt, 1);
  offer.rx_ctx_cnt = GivenOr<size_t>(asked.rx_ctx_cnt, 1);
  return FirstUnmet({
      {"protocol", asked.protocol == FI_PROTO_UNSPEC || asked.protocol == offer.protocol},
      {"protocol_version", asked.protocol_version <= offer.protocol_version},
      {"max_msg_size", asked.max_msg_size <= offer.max_msg_size},
      {"max_order_raw_size", asked.max_order_raw_size <= offer.max_order_raw_size},
      {"max_order_war_size", asked.max_order_war_size <= offer.max_order_war_size},
      {"max_order_waw_size", asked.max_order_waw_size <= offer.max_order_waw_size},
      {"tx_ctx_cnt", offer.tx_ctx_cnt == FI_SHARED_CONTEXT || offer.tx_ctx_cnt <= max_contexts},
      {"rx_ctx_cnt", offer.rx_ctx_cnt == FI_SHARED_CONTEXT || offer.rx_ctx_cnt <= max_contexts},
  });
}

const char* NegotiateTransmit(const fi_tx_attr& asked, bool reliable, fi_tx_attr& offer) {
  offer.op_flags = asked.op_flags;
  offer.size = std::max(offer.size, asked.size);
  offer.tclass = asked.tclass;
  offer.iov_limit = kMaxSegments;
  return FirstUnmet({
      {"tx op_flags", CanTransmitByDefault(asked.op_flags, reliable)},
      {"tx tclass", DecodeTrafficClass(asked.tclass).has_value()},
      {"tx msg_order", Within(asked.msg_order, offer.msg_order)},
      {"tx comp_order", asked.comp_order == kOrderNone},
      {"inject_size", asked.inject_size <= offer.inject_size},
      {"tx size", asked.size <= kMaxTransmitSize},
      {"tx iov_limit", asked.iov_limit <= offer.iov_limit},
      {"rma_iov_limit", asked.rma_iov_limit <= offer.rma_iov_limit},
  });
}

const char* NegotiateReceive(const fi_rx_attr& asked, bool reliable, fi_rx_attr& offer) {
  offer.op_flags = asked.op_flags;
  offer.size = GivenOr(asked.size, kDefaultReceiveSize);
  offer.iov_limit = kMaxSegments;
  return FirstUnmet({
      {"rx op_flags", CanReceiveByDefault(asked.op_flags, reliable)},
      {"rx msg_order", Within(asked.msg_order, offer.msg_order)},
      {"rx comp_order", asked.comp_order == kOrderNone},
      {"rx size", asked.size <= message::kMaxPosted},
      {"rx iov_limit", asked.iov_limit <= offer.iov_limit},
  });
}

}  // namespace

Hints::Hints(uint32_t api_version, const fi_info* hints) : version(api_version) {
  if (hints == nullptr) return;
  info = *hints;
  if (info.tx_attr != nullptr) transmit = *info.tx_attr;
  if (info.rx_attr != nullptr) receive = *info.rx_attr;
  if (info.ep_attr != nullptr) endpoint = *info.ep_attr;
  if (info.fabric_attr != nullptr) fabric = *info.fabric_attr;
  if (info.domain_attr == nullptr) return;
  // The program's structure may be shorter than that of our headers, or longer.
  const auto* const bytes = reinterpret_cast<const std::byte*>(info.domain_attr);
  std::memcpy(&domain, bytes, DomainTail::kOffset + sizeof domain.tclass);
  std::memcpy(&domain_tail, bytes + DomainTail::kOffset,
              DomainTail::BytesIn(std::min(version, fi_version())));
}

uint64_t WithImpliedCapabilities(uint64_t capabilities) {
  if ((capabilities & kMessageKinds) != 0 && (capabilities & kMessageDirections) == 0) {
    capabilities |= kMessageDirections;
  }
  if ((capabilities & kMemoryKinds) != 0 && (capabilities & kMemoryDirections) == 0) {
    capabilities |= kMemoryDirections;
  }
  return capabilities;
}

const char* Negotiate(const Hints& hints, fi_ep_type type, size_t datagram_bytes, fi_info& offer) {
  if (const char* unmet = NegotiateCapabilities(hints, type, offer)) return unmet;
  if (const char* unmet = NegotiateDomain(hints, type, offer.caps, *offer.domain_attr))
    return unmet;
  offer.fabric_attr->fabric = hints.fabric.fabric;
  offer.ep_attr->type = type;
  const bool reliable = type != FI_EP_DGRAM;
  if (reliable) {
    DescribeReliable(hints, offer);
  } else {
    DescribeDatagram(hints, datagram_bytes, offer);
  }
  const size_t max_contexts = offer.domain_attr->max_ep_tx_ctx;
  if (const char* unmet = NegotiateEndpoint(hints.endpoint, max_contexts, *offer.ep_attr)) {
    return unmet;
  }
  if (const char* unmet = NegotiateTransmit(hints.transmit, reliable, *offer.tx_attr)) return unmet;
  return NegotiateReceive(hints.receive, reliable, *offer.rx_attr);
}

int CheckAttributes(const fi_tx_attr& transmit, const fi_rx_attr& receive) {
  const char* const unmet = FirstUnmet({
      {"msg_order", Within(transmit.msg_order | receive.msg_order, kAnyOrder)},
      {"comp_order", (transmit.comp_order | receive.comp_order) == kOrderNone},
      {"inject_size", transmit.inject_size <= kMaxInjectBytes},
      {"iov_limit", std::max(transmit.iov_limit, receive.iov_limit) <= kMaxSegments},
      {"rma_iov_limit", transmit.rma_iov_limit <= 1},
  });
  if (unmet == nullptr) return 0;
  return Complain(absl::InvalidArgumentError(
      absl::StrCat(unmet, " asks for more than Skua offers: keep the value that fi_getinfo gave")));
}

int CheckAttributes(const Hints& description) {
  fi_tx_attr transmit = description.transmit;
  // A datagram of any length is copied at once.
  if (description.endpoint.type == FI_EP_DGRAM) transmit.inject_size = 0;
  return CheckAttributes(transmit, description.receive);
}

}  // namespace skua::fabric
