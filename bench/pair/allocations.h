// Counts the heap's allocations in the whole of a program that links this, on every thread and in
// every library. It replaces malloc and its kin, and so sees operator new too.

#ifndef SKUA_BENCH_PAIR_ALLOCATIONS_H_
#define SKUA_BENCH_PAIR_ALLOCATIONS_H_

#include <cstdint>

namespace skua::bench {

uint64_t CountAllocations();

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_ALLOCATIONS_H_
