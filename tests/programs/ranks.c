/* MPI: rank 0 works on its array three times as long as the others, which wait for it. */
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

enum { WORDS = 1 << 22 };

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long *halo = calloc(WORDS, sizeof *halo), at = 1;
    for (long i = 0; i < WORDS; i += 512) halo[i] = 2;
    for (clock_t end = clock() + (rank == 0 ? 6 : 2) * CLOCKS_PER_SEC / 10; clock() < end;)
        for (int step = 0; step < 20000; step++) at = (at * 1664525 + 1013904223 + halo[at % WORDS]) & 0xffffffff;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return at == 7;
}
