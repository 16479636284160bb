// For what a close would like to do, and can do without: a destructor must not throw.

#ifndef SKUA_BASE_BEST_EFFORT_H_
#define SKUA_BASE_BEST_EFFORT_H_

#include <new>

namespace skua::base {

// False if memory ran out before `work` was done.
template <typename Work>
bool BestEffort(Work work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace skua::base

#endif  // SKUA_BASE_BEST_EFFORT_H_
