/* An MPI program that knows nothing of Skua. doc/guides/mpi-job.md builds and runs it.
 *
 *   ring [LAPS]   The ranks pass blocks of 64 KiB round a ring, and check every word
 */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORDS = 16384 };

static unsigned word(int sender, int lap, int index) {
  return (unsigned)sender * 1000003U + (unsigned)lap * 7919U + (unsigned)index;
}

int main(int argc, char** argv) {
  int rank;
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int laps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000;
  const int left = (rank + ranks - 1) % ranks;
  const int right = (rank + 1) % ranks;

  static unsigned out[WORDS];
  static unsigned in[WORDS];
  long wrong = 0;
  const double start = MPI_Wtime();
  for (int lap = 0; lap < laps; ++lap) {
    for (int i = 0; i < WORDS; ++i) out[i] = word(rank, lap, i);
    MPI_Sendrecv(out, WORDS, MPI_UNSIGNED, right, 0, in, WORDS, MPI_UNSIGNED, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; ++i) wrong += in[i] != word(left, lap, i);
    if (lap == 0 && rank == 0) {
      printf("%d ranks are running\n", ranks);
      fflush(stdout);
    }
  }

  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("%d laps in %.2f s, and %s\n", laps, MPI_Wtime() - start,
           wrong == 0 ? "every word was right" : "SOME WORDS WERE WRONG");
  }
  MPI_Finalize();
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
