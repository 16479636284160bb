// Plain MPI that knows nothing of Skua. All ranks run each phase together, and check what arrives.

#ifndef SKUA_TEST_MPI_PHASES_H_
#define SKUA_TEST_MPI_PHASES_H_

#include <stdbool.h>
#include <stdint.h>

enum { kMaxRanks = 64, kRounds = 200, kWindowWords = 1 << 15 };

// Set before the first phase.
extern int rank;
extern int ranks;
extern int large_words;
extern unsigned compute_seconds;

// Ends the whole job.
_Noreturn void Fail(const char* text, const char* file, int line);
#define CHECK(condition) ((condition) ? (void)0 : Fail(#condition, __FILE__, __LINE__))

// Over all ranks.
uint64_t Sum(uint64_t value);

void PointToPoint(void);
void Wildcards(void);
void Probes(void);
void Collectives(void);
void OneSided(void);
void LargeMessages(void);

// Rank 0 makes no call for `compute_seconds`, while the others wait for it.
void Computing(void);

#endif  // SKUA_TEST_MPI_PHASES_H_
