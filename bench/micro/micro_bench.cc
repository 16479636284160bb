// Microbenchmarks of the pieces on the data path.

#include <benchmark/benchmark.h>

#include <array>
#include <vector>

#include "base/indexed_pool.h"
#include "base/size_class_pool.h"
#include "base/timer_wheel.h"
#include "bench/micro/engine_pair.h"
#include "common/histogram.h"
#include "link/buffer_pool.h"
#include "wire/packet.h"

namespace skua::bench {
namespace {

using benchmark::DoNotOptimize;
using benchmark::State;

void SealAndParse(State& state) {
  std::vector<std::byte> frame(state.range(0));
  wire::Packet packet;
  while (state.KeepRunning()) {
    wire::Seal(wire::Header{.version_and_type = wire::VersionAndType(wire::PacketType::kData)},
               frame);
    benchmark::ClobberMemory();
    DoNotOptimize(wire::Parse(frame, packet));
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(SealAndParse)->Arg(96)->Arg(1472)->Arg(8972);

void IndexedPoolCreateFindDestroy(State& state) {
  using Pool = base::IndexedPool<std::array<uint64_t, 8>>;
  Pool pool;
  while (state.KeepRunning()) {
    Pool::Handle handle = Pool::HandleOf(pool.Create());
    DoNotOptimize(handle);
    pool.Destroy(*pool.Find(handle));
  }
}
BENCHMARK(IndexedPoolCreateFindDestroy);

void SizeClassAllocate(State& state) {
  base::SizeClassPool pool;
  while (state.KeepRunning()) DoNotOptimize(pool.Allocate(state.range(0)).data());
}
BENCHMARK(SizeClassAllocate)->Arg(64)->Arg(8192)->Arg(65536);

void BufferPoolBurst(State& state) {
  link::BufferPool pool({.buffer_bytes = 2048, .max_buffers = 1024});
  std::array<link::Buffer, 32> burst;
  while (state.KeepRunningBatch(burst.size())) {
    DoNotOptimize(pool.Allocate(burst));
    for (const link::Buffer& buffer : burst) pool.Free(buffer);
  }
}
BENCHMARK(BufferPoolBurst);

// The argument is the number of other timers that wait.
void TimerSetAndFire(State& state) {
  base::TimerWheel wheel;
  base::Time now{};
  std::vector<base::Timer> others(state.range(0));
  for (base::Timer& other : others) wheel.Set(other, now + std::chrono::hours(1000));
  base::Timer timer;
  while (state.KeepRunning()) {
    wheel.Set(timer, now + std::chrono::microseconds(10));
    now += std::chrono::microseconds(12);
    DoNotOptimize(wheel.PopDue(now));
  }
}
BENCHMARK(TimerSetAndFire)->Arg(0)->Arg(100'000);

void HistogramRecord(State& state) {
  apps::Histogram histogram;
  for (uint64_t value = 1; state.KeepRunning(); value = value * 48271 % 1'000'003) {
    histogram.Record(value);
  }
  DoNotOptimize(histogram.Percentile(50));
}
BENCHMARK(HistogramRecord);

// Both ends of two messages. The arguments are the size, and the other receives that are posted.
void EngineRoundTrip(State& state) {
  EnginePair pair(state.range(0));
  pair.AddBystanders(state.range(1));
  while (state.KeepRunning()) pair.RoundTrip();
}
BENCHMARK(EngineRoundTrip)->Args({64, 0})->Args({64, 50'000})->Args({4096, 0});

// Both ends of one message.
void EngineStream(State& state, size_t size, bool coalesce, bool expected) {
  const int batch = size > 4096 ? 4 : 256;
  EnginePair pair(size, coalesce);
  while (state.KeepRunningBatch(batch)) pair.Stream(batch, expected);
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(size));
}
BENCHMARK_CAPTURE(EngineStream, 64B, 64, true, true);
BENCHMARK_CAPTURE(EngineStream, 64B_not_coalesced, 64, false, true);
BENCHMARK_CAPTURE(EngineStream, 64B_unexpected, 64, true, false);
BENCHMARK_CAPTURE(EngineStream, 1MiB, size_t{1} << 20U, true, true);

}  // namespace
}  // namespace skua::bench

BENCHMARK_MAIN();
