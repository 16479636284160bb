// What libfabric added after 1.17, so that a build against either's headers serves both.
//
// Some of these bits meant something else in 1.x, and a structure has a new field only if the
// program or the library is new enough. So each use goes by a version.

#ifndef SKUA_FABRIC_NEW_NAMES_H_
#define SKUA_FABRIC_NEW_NAMES_H_

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <cstddef>
#include <cstdint>

namespace skua::fabric {

inline constexpr uint32_t kVersion2 = FI_VERSION(2, 0);

inline constexpr uint64_t kTaggedDirectedReceive = uint64_t{1} << 45U;
inline constexpr uint64_t kTaggedMultiReceive = uint64_t{1} << 46U;
inline constexpr uint64_t kExactDirectedReceive = uint64_t{1} << 48U;  // FI_VARIABLE_MSG in 1.x.
inline constexpr uint32_t kSocketAddressIp = 17;
inline constexpr int kProgressControlUnified = 3;
inline constexpr int kCountBytes = 1;

inline constexpr int kOptionSharedMemory = 11;

// The first of eight options: the longest message, tagged message, RMA and atomic, and then the
// same four for injection.
inline constexpr int kOptionMaxMessageSize = 12;

// The end of fi_domain_attr, from the last field that 1.17 knows.
struct DomainTail {
  static constexpr size_t kOffset = offsetof(fi_domain_attr, tclass);

  // How much of it exists in a version.
  static size_t BytesIn(uint32_t version) {
    if (version >= FI_VERSION(2, 5)) return sizeof(DomainTail);
    if (version >= kVersion2) return offsetof(DomainTail, max_cntr_value);
    return version >= FI_VERSION(1, 20) ? offsetof(DomainTail, max_group_id) : sizeof tclass;
  }

  uint32_t tclass;
  size_t max_ep_auth_key;
  uint32_t max_group_id;
  uint64_t max_cntr_value;
  uint64_t max_err_cntr_value;
};

#if FI_MAJOR_VERSION >= 2
static_assert(kTaggedDirectedReceive == FI_TAGGED_DIRECTED_RECV &&
              kTaggedMultiReceive == FI_TAGGED_MULTI_RECV &&
              kExactDirectedReceive == FI_EXACT_DIRECTED_RECV);
static_assert(kProgressControlUnified == FI_PROGRESS_CONTROL_UNIFIED);
static_assert(kOptionSharedMemory == FI_OPT_SHARED_MEMORY_PERMITTED);
static_assert(kOptionMaxMessageSize == FI_OPT_MAX_MSG_SIZE &&
              kOptionMaxMessageSize + 7 == FI_OPT_INJECT_ATOMIC_SIZE);
static_assert(DomainTail::kOffset + offsetof(DomainTail, max_group_id) ==
              offsetof(fi_domain_attr, max_group_id));
#endif
#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(2, 5)
static_assert(kSocketAddressIp == FI_SOCKADDR_IP && kCountBytes == FI_CNTR_EVENTS_BYTES);
static_assert(DomainTail::kOffset + offsetof(DomainTail, max_err_cntr_value) ==
              offsetof(fi_domain_attr, max_err_cntr_value));
#endif

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_NEW_NAMES_H_
