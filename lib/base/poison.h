// Tells AddressSanitizer and Valgrind which pooled memory is free, so that they catch a use after
// release as they would for the heap. Outside those tools it costs one predictable branch.

#ifndef SKUA_BASE_POISON_H_
#define SKUA_BASE_POISON_H_

#include <cstddef>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#endif

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_NOACCESS(memory, size) ((void)(memory), (void)(size))
#define VALGRIND_MAKE_MEM_UNDEFINED(memory, size) ((void)(memory), (void)(size))
#define VALGRIND_GET_VBITS(memory, bits, size) ((void)(memory), (void)(bits), 0)
#endif

namespace skua::base {
namespace memcheck {

// Only Memcheck answers this request, so other Valgrind tools see the code as it normally runs.
inline const bool kRunning = [] {
  char probe = 0;
  char bits = 0;
  return VALGRIND_GET_VBITS(&probe, &bits, 1) == 1;
}();

[[gnu::cold, gnu::noinline]] inline void Forbid(void* memory, size_t size) {
  VALGRIND_MAKE_MEM_NOACCESS(memory, size);
}

[[gnu::cold, gnu::noinline]] inline void Allow(void* memory, size_t size) {
  VALGRIND_MAKE_MEM_UNDEFINED(memory, size);
}

}  // namespace memcheck

inline void Poison(void* memory, size_t size) {
  ASAN_POISON_MEMORY_REGION(memory, size);
  if (memcheck::kRunning) memcheck::Forbid(memory, size);
}

inline void Unpoison(void* memory, size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(memory, size);
  if (memcheck::kRunning) memcheck::Allow(memory, size);
}

}  // namespace skua::base

#endif  // SKUA_BASE_POISON_H_
