#include "phases.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int rank;
int ranks;
int large_words = 8 << 20;
unsigned compute_seconds;

void Fail(const char* text, const char* file, int line) {
  fprintf(stderr, "rank %d, %s:%d: not true: %s\n", rank, file, line, text);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

static int Left(void) { return (rank + ranks - 1) % ranks; }
static int Right(void) { return (rank + 1) % ranks; }

uint64_t Sum(uint64_t value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return value;
}

static uint64_t Word(int seed, size_t index) { return (index + 1) * 0x9e3779b97f4a7c15 + seed; }

static uint64_t* Filled(int seed, size_t words) {
  uint64_t* data = malloc(words * sizeof *data + 1);
  CHECK(data != NULL);
  for (size_t i = 0; i < words; ++i) data[i] = Word(seed, i);
  return data;
}

static bool Holds(const uint64_t* data, int seed, size_t words) {
  for (size_t i = 0; i < words; ++i) {
    if (data[i] != Word(seed, i)) return false;
  }
  return true;
}

static void PassAround(int words, int to, int from) {
  uint64_t* out = Filled(rank, words);
  uint64_t* in = Filled(-1, words);
  MPI_Sendrecv(out, words, MPI_UINT64_T, to, 1, in, words, MPI_UINT64_T, from, 1, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  CHECK(Holds(in, from, words));
  free(out);
  free(in);
}

void PointToPoint(void) {
  for (int words = 0; words <= 1 << 17; words = 2 * words + 1) {
    PassAround(words, Right(), Left());
    PassAround(words, rank, rank);
  }
  int out[kRounds];
  int in[kRounds];
  MPI_Request requests[kRounds];
  for (int i = 0; i < kRounds; ++i) {
    out[i] = rank * kRounds + i;
    (i % 8 == 0 ? MPI_Issend : MPI_Isend)(&out[i], 1, MPI_INT, Right(), i, MPI_COMM_WORLD,
                                          &requests[i]);
  }
  for (int i = kRounds - 1; i >= 0; --i) {
    MPI_Recv(&in[i], 1, MPI_INT, Left(), i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(in[i] == Left() * kRounds + i);
  }
  for (int i = 0; i < kRounds; ++i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

// Whoever sent them, each sender's messages come in the order sent.
void Wildcards(void) {
  if (rank != 0) {
    for (int i = 0; i < kRounds; ++i) MPI_Send(&rank, 1, MPI_INT, 0, i, MPI_COMM_WORLD);
    return;
  }
  int next[kMaxRanks] = {0};
  for (int i = 0; i < kRounds * (ranks - 1); ++i) {
    int sender = -1;
    MPI_Status status;
    MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK(sender == status.MPI_SOURCE && status.MPI_TAG == next[sender]++);
  }
}

static void ProbeAndReceive(int words, bool matched) {
  uint64_t* out = Filled(rank, words);
  uint64_t* in = Filled(-1, words);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(out, words, MPI_UINT64_T, Right(), 7, MPI_COMM_WORLD, &request);
  MPI_Status status;
  if (matched) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &message, &status);
    MPI_Mrecv(in, words, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
  } else {
    MPI_Probe(Left(), MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    MPI_Recv(in, words, MPI_UINT64_T, Left(), status.MPI_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  int count = 0;
  MPI_Get_count(&status, MPI_UINT64_T, &count);
  CHECK(count == words && status.MPI_SOURCE == Left() && Holds(in, Left(), words));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  free(out);
  free(in);
}

void Probes(void) {
  for (int words = 1; words <= 1 << 16; words *= 4) {
    ProbeAndReceive(words, false);
    ProbeAndReceive(words, true);
  }
  int found = 1;
  int canceled = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &found, &status);
  CHECK(!found);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&found, 1, MPI_INT, Left(), 99, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &canceled);
  CHECK(canceled);
}

void Collectives(void) {
  const int words = 20000;
  for (int round = 0; round < kRounds; ++round) {
    CHECK(Sum(rank + round) == (uint64_t)(ranks * (ranks - 1) / 2 + ranks * round));
  }
  for (int root = 0; root < ranks; ++root) {
    uint64_t* data = Filled(rank, words);
    MPI_Bcast(data, words, MPI_UINT64_T, root, MPI_COMM_WORLD);
    CHECK(Holds(data, root, words));
    free(data);
  }
  uint64_t* out = Filled(rank, (size_t)words * ranks);
  uint64_t* in = Filled(-1, (size_t)words * ranks);
  MPI_Alltoall(out, words, MPI_UINT64_T, in, words, MPI_UINT64_T, MPI_COMM_WORLD);
  for (int i = 0; i < words * ranks; ++i) CHECK(in[i] == Word(i / words, rank * words + i % words));
  MPI_Allgather(out, words, MPI_UINT64_T, in, words, MPI_UINT64_T, MPI_COMM_WORLD);
  for (int i = 0; i < ranks; ++i) CHECK(Holds(in + (size_t)i * words, i, words));
  free(out);
  free(in);
}

static void PutAndGet(MPI_Win window, const uint64_t* memory, int words) {
  uint64_t* out = Filled(rank + words, words);
  uint64_t* in = Filled(-1, words);
  MPI_Win_fence(0, window);
  MPI_Put(out, words, MPI_UINT64_T, Right(), 0, words, MPI_UINT64_T, window);
  MPI_Win_fence(0, window);
  CHECK(Holds(memory, Left() + words, words));
  MPI_Get(in, words, MPI_UINT64_T, Right(), 0, words, MPI_UINT64_T, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  CHECK(Holds(in, rank + words, words));
  free(out);
  free(in);
}

// The window ends in words that only atomics touch.
enum { kTickets = kWindowWords, kTotal, kOwner, kAllWords };
enum { kDraws = 20 };

// An atomic that ran twice, or not at all, would spoil one of the sums.
static void Contend(MPI_Win window) {
  const uint64_t one = 1;
  const uint64_t nobody = 0;
  const uint64_t me = rank + 1;
  uint64_t owner = me;
  uint64_t drawn = 0;
  MPI_Win_lock_all(0, window);
  // Open MPI 4.1's btl/ofi crashes on a swap in the caller's own window.
  if (rank != 0) MPI_Compare_and_swap(&me, &nobody, &owner, MPI_UINT64_T, 0, kOwner, window);
  for (int i = 0; i < kDraws; ++i) {
    uint64_t ticket = 0;
    MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, kTickets, MPI_SUM, window);
    MPI_Accumulate(&one, 1, MPI_UINT64_T, Right(), kTotal, 1, MPI_UINT64_T, MPI_SUM, window);
    MPI_Win_flush_all(window);
    drawn += ticket;
  }
  MPI_Win_unlock_all(window);
  const uint64_t draws = (uint64_t)kDraws * ranks;
  CHECK(Sum(drawn) == draws * (draws - 1) / 2);
  CHECK(Sum(owner == nobody) == 1);
}

void OneSided(void) {
  uint64_t* memory = calloc(kAllWords, sizeof *memory);
  CHECK(memory != NULL);
  // Without these hints, MPICH builds its atomics from messages.
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "disable_shm_accumulate", "true");
  MPI_Info_set(hints, "accumulate_ops", "same_op");
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(memory, kAllWords * sizeof *memory, sizeof *memory, hints, MPI_COMM_WORLD,
                 &window);
  MPI_Info_free(&hints);
  for (int words = 1; words <= kWindowWords; words *= 8) PutAndGet(window, memory, words);
  Contend(window);
  MPI_Win_free(&window);
  CHECK(memory[kTotal] == kDraws);
  free(memory);
}

void LargeMessages(void) { PassAround(large_words, Right(), Left()); }

void Computing(void) {
  // One message is acknowledged and stored meanwhile; the other waits at its sender.
  uint64_t* out = Filled(rank, 1);
  uint64_t in = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(out, 1, MPI_UINT64_T, Right(), 2, MPI_COMM_WORLD, &request);
  if (rank == 0) sleep(compute_seconds);
  PassAround(1 << 16, Right(), Left());
  MPI_Recv(&in, 1, MPI_UINT64_T, Left(), 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(Holds(&in, Left(), 1));
  free(out);
}
