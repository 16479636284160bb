// For the CheckInvariants methods of the protocol's classes, which only tests call.
//
// Those are in every build, so the simulator checks the optimised code that ships. They may walk
// everything that their object holds, and are true only between calls into the engine.

#ifndef SKUA_BASE_INVARIANT_H_
#define SKUA_BASE_INVARIANT_H_

#include <cstdio>
#include <cstdlib>

#define SKUA_INVARIANT(condition) \
  ((condition) ? void() : ::skua::base::BreakInvariant(#condition, __FILE_NAME__, __LINE__))

namespace skua::base {

[[noreturn]] inline void BreakInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
  std::abort();
}

}  // namespace skua::base

#endif  // SKUA_BASE_INVARIANT_H_
