// Values that programs still pass, and whose names later headers of libfabric lack or warn about.

#ifndef SKUA_FABRIC_OLD_NAMES_H_
#define SKUA_FABRIC_OLD_NAMES_H_

#include <cstdint>

namespace skua::fabric {

inline constexpr uint32_t kProviderSpecific = 1U << 31U;     // FI_PROV_SPECIFIC
inline constexpr int kMrBasic = 1;                           // FI_MR_BASIC
inline constexpr int kMrScalable = 2;                        // FI_MR_SCALABLE
inline constexpr uint64_t kOrderNone = 0;                    // FI_ORDER_NONE
inline constexpr uint64_t kOrderStrict = 0x1ff;              // FI_ORDER_STRICT
inline constexpr uint64_t kRegisterMr = uint64_t{1} << 59U;  // FI_REG_MR

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_OLD_NAMES_H_
