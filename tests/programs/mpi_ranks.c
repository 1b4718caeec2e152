/* Each rank allocates one more block than the last, and the last rank also has a table eight times
 * the others'. */
#include "common.h"
#include <mpi.h>

SEPARATE static long *make_halo(void) { return filled(malloc(1000), 1000); }
SEPARATE static long *make_table(size_t words) { return filled(malloc(8 * words), 8 * words); }

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i <= rank; i++) make_halo();
    size_t words = rank == size - 1 ? 4 * MIB : MIB / 2;
    read_at_random(make_table(words), words, 0.2);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d\n", sum);
    MPI_Finalize();
}
