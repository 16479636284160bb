// The processor's CRC32C instruction, for each width. A state's upper half is zero.

#ifndef SKUA_WIRE_CRC32C_STEP_H_
#define SKUA_WIRE_CRC32C_STEP_H_

#if defined(__x86_64__)
#include <nmmintrin.h>
#else
#include <arm_acle.h>
#endif

#include <cstdint>

namespace skua::wire {

#if defined(__x86_64__)

inline uint64_t Crc32cStep(uint64_t state, uint64_t bits) { return _mm_crc32_u64(state, bits); }
inline uint32_t Crc32cStep(uint32_t state, uint32_t bits) { return _mm_crc32_u32(state, bits); }
inline uint32_t Crc32cStep(uint32_t state, uint16_t bits) { return _mm_crc32_u16(state, bits); }
inline uint32_t Crc32cStep(uint32_t state, uint8_t bits) { return _mm_crc32_u8(state, bits); }

#else

inline uint64_t Crc32cStep(uint64_t state, uint64_t bits) { return __crc32cd(state, bits); }
inline uint32_t Crc32cStep(uint32_t state, uint32_t bits) { return __crc32cw(state, bits); }
inline uint32_t Crc32cStep(uint32_t state, uint16_t bits) { return __crc32ch(state, bits); }
inline uint32_t Crc32cStep(uint32_t state, uint8_t bits) { return __crc32cb(state, bits); }

#endif

}  // namespace skua::wire

#endif  // SKUA_WIRE_CRC32C_STEP_H_
