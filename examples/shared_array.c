/* The Streamcluster case of the MemProf paper: every thread reads and updates one array, all of
 * which lies on one node. With --fixed, its pages are interleaved over both. */
#include "example.h"

#define POINTS (8 << 20)

static long *points;

static long *read_points(int interleave) {
    long *array = aligned_alloc(4096, POINTS * sizeof *array);
    unsigned long both_nodes = 0x3;
    if (interleave)
        syscall(SYS_mbind, array, POINTS * sizeof *array, MPOL_INTERLEAVE, &both_nodes, 64, 0);
    for (long i = 0; i < POINTS; i++) array[i] = i;
    return array;
}

static void *cluster(void *socket) {
    run_on_socket((intptr_t)socket);
    long *shared = points;
    uint64_t seed = (intptr_t)socket;
    FOR_SECONDS(1) {
        for (int i = 0; i < 100000; i++)
            __atomic_fetch_add(&shared[random_below(&seed, POINTS)], 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

int main(int argc, char **argv) {
    run_on_socket(0);
    points = read_points(wants_fixed_form(argc, argv));
    on_each_socket(cluster);
}
