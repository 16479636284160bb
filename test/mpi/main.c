// Runs the phases, and fails unless Skua's counters show that it carried each of them.
//
//   mpi-phases [--expect-rma] [--expect-resends] [--expect-keys] [--expect-local]
//              [--large MIB] [--compute SECONDS] [--again-after COMMAND]
//
// The command is to start a loss of packets. Rank 0 runs it, and all phases run a second time.

#include <dlfcn.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "phases.h"

static bool expect_rma;
static bool expect_resends;
static bool expect_keys;
static bool expect_local;
static const char* start_loss;

// In the provider that MPI has loaded, or in the libfabric under it.
static void* FindSymbol(const char* name) {
  void* provider = dlopen("libskua-fi.so", RTLD_NOW | RTLD_NOLOAD);
  CHECK(provider != NULL);
  void* symbol = dlsym(provider, name);
  CHECK(symbol != NULL);
  dlclose(provider);
  return symbol;
}

static uint64_t Counter(const char* name) {
  uint64_t (*counter)(const char*) = FindSymbol("skua_fabric_counter");
  const uint64_t value = counter(name);
  CHECK(value != UINT64_MAX);
  return value;
}

enum { kMaxEvidence = 4 };

struct Phase {
  const char* name;
  void (*run)(void);
  struct {
    const char* counter;
    uint64_t least;  // Over all ranks.
  } evidence[kMaxEvidence];
};

// The counters are read around two barriers, whose own traffic is far below each threshold of
// messages or bytes.
static void Run(const struct Phase* phase) {
  uint64_t counts[kMaxEvidence];
  size_t used = 0;
  for (; used < kMaxEvidence && phase->evidence[used].counter != NULL; ++used) {
    counts[used] = Counter(phase->evidence[used].counter);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  phase->run();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%-16s %7.3f s", phase->name, MPI_Wtime() - start);
  for (size_t i = 0; i < used; ++i) counts[i] = Counter(phase->evidence[i].counter) - counts[i];
  bool proven = true;
  for (size_t i = 0; i < used; ++i) {
    const uint64_t total = Sum(counts[i]);
    if (rank == 0) printf("  %s %" PRIu64, phase->evidence[i].counter, total);
    proven &= total >= phase->evidence[i].least;
  }
  if (rank == 0) {
    printf("\n");
    fflush(stdout);
    CHECK(proven);
  }
}

static void RunAll(void) {
  const uint64_t n = ranks;
  const uint64_t rma = expect_rma ? n : 0;
  const char* const messages = "messages_received";
  // Shared memory has no count of all its bytes, so there the frames only show which way was taken.
  const char* const bytes = expect_local ? "local_frames_received" : "link_bytes_received";
  const uint64_t mebibyte = expect_local ? 1 : 1 << 20;
  const uint64_t large = expect_local ? 1 : mebibyte * (large_words >> 17);
  const struct Phase phases[] = {
      {"point to point", PointToPoint, {{messages, n * kRounds}, {bytes, n * mebibyte}}},
      {"wildcards", Wildcards, {{messages, (n - 1) * kRounds}}},
      {"probes", Probes, {{"messages_unexpected", n * 18}, {bytes, n * mebibyte}}},
      {"collectives", Collectives, {{messages, n * kRounds}, {bytes, n * mebibyte / 4}}},
      {"one-sided",
       OneSided,
       {{bytes, n * mebibyte / 2},
        {"remote_writes", rma},
        {"remote_reads", rma},
        {"remote_atomics", rma * 20}}},
      {"large messages",
       LargeMessages,
       {{bytes, n * large}, {"packets_resent", expect_resends ? 10 : 0}}},
  };
  for (size_t i = 0; i < sizeof phases / sizeof *phases; ++i) Run(&phases[i]);
  if (compute_seconds != 0)
    Run(&(struct Phase){"computing", Computing, {{bytes, n * mebibyte / 2}}});
}

static int Number(const char* text) {
  CHECK(text != NULL);
  char* end = NULL;
  const long value = strtol(text, &end, 10);
  CHECK(*end == '\0' && value > 0 && value <= 1000);
  return (int)value;
}

static void ReadOptions(char** words) {
  for (; *words != NULL; ++words) {
    if (strcmp(*words, "--expect-rma") == 0) {
      expect_rma = true;
    } else if (strcmp(*words, "--expect-resends") == 0) {
      expect_resends = true;
    } else if (strcmp(*words, "--expect-keys") == 0) {
      expect_keys = true;
    } else if (strcmp(*words, "--expect-local") == 0) {
      expect_local = true;
    } else if (strcmp(*words, "--again-after") == 0) {
      start_loss = *++words;
      CHECK(start_loss != NULL);
    } else if (strcmp(*words, "--large") == 0) {
      large_words = Number(*++words) << 17;
    } else {
      CHECK(strcmp(*words, "--compute") == 0);
      compute_seconds = Number(*++words);
    }
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(ranks >= 2 && ranks <= kMaxRanks);
  ReadOptions(argv + 1);
  RunAll();
  if (start_loss != NULL) {
    if (rank == 0) CHECK(system(start_loss) == 0);  // NOLINT(cert-env33-c): the test's own.
    expect_resends = true;
    RunAll();
  }
  CHECK(Sum(Counter("peers_failed")) == 0);
  CHECK((Counter("key_agreements") != 0) == expect_keys);
  uint32_t (*version)(void) = FindSymbol("fi_version");
  if (rank == 0) {
    printf("All phases passed on %d ranks, with libfabric %u.%u\n", ranks, version() >> 16,
           version() & 0xffff);
  }
  MPI_Finalize();
  return 0;
}
