// Replaces operator new for the whole process, to count one thread's allocations or fail one.

#ifndef SKUA_TEST_FABRIC_HEAP_H_
#define SKUA_TEST_FABRIC_HEAP_H_

#include <cstdint>
#include <functional>

namespace skua::test {

// By this thread, since it started.
uint64_t Allocations();

// Runs `call`, in which this thread's allocation number `nth`, from one, fails. Returns whether
// it came to that.
bool FailAllocation(uint64_t nth, const std::function<void()>& call);

}  // namespace skua::test

#endif  // SKUA_TEST_FABRIC_HEAP_H_
