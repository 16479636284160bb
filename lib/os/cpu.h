// What differs between processors, and the size of a page.

#ifndef SKUA_OS_CPU_H_
#define SKUA_OS_CPU_H_

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace skua::os {

inline size_t PageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Pause is for the body of a spin. Ticks is a cheap count that is not ordered with other
// instructions, and whose rate is known only to within a factor of two.
#if defined(__x86_64__)

inline void Pause() { __builtin_ia32_pause(); }
inline uint64_t Ticks() { return __builtin_ia32_rdtsc(); }
inline uint64_t RoughTicksPerMicrosecond() { return 3000; }

#elif defined(__aarch64__)

// `yield` takes no time on a core with one thread.
inline void Pause() { asm volatile("isb" ::: "memory"); }

inline uint64_t Ticks() {
  uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}

inline uint64_t RoughTicksPerMicrosecond() {
  uint64_t per_second = 0;
  asm("mrs %0, cntfrq_el0" : "=r"(per_second));
  return per_second / 1'000'000;
}

#else
#error "os/cpu.h does not know this processor"
#endif

}  // namespace skua::os

#endif  // SKUA_OS_CPU_H_
