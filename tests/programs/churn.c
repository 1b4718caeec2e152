/* Allocates and frees small blocks from 16 sites, 8 frames deep.
 * Usage: churn PAIRS [THREADS]. With two threads, each frees the other's blocks. Prints its CPU seconds. */
#include "common.h"

#define BATCH 4096

SEPARATE static void *level1(size_t size) { void *block = malloc(size); KEEP(block); return block; }
#define LEVEL(name, inner) SEPARATE static void *name(size_t size) { void *block = inner(size); KEEP(block); return block; }
LEVEL(level2, level1) LEVEL(level3, level2) LEVEL(level4, level3) LEVEL(level5, level4) LEVEL(level6, level5)
#define SITES(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE(n) LEVEL(site##n, level6)
#define MENTION(n) site##n,
SITES(DEFINE)
static void *(*const sites[])(size_t) = {SITES(MENTION)};

static long pairs, threads;
static void *batches[2][BATCH];
static pthread_barrier_t barrier;

static void *churn(void *argument) {
    intptr_t self = (intptr_t)argument;
    uint64_t seed = self;
    for (long round = 0; round < pairs / threads / BATCH; round++) {
        void **batch = batches[(self + round) % threads];
        for (int i = 0; i < BATCH; i++) {
            size_t random = random_below(&seed, 4096);
            free(batch[i]);
            batch[i] = sites[random % 16](16 + random / 16);
        }
        if (threads > 1) pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pairs = argc > 1 ? atol(argv[1]) : BATCH;
    threads = argc > 2 ? atol(argv[2]) : 1;
    pthread_barrier_init(&barrier, NULL, threads);
    if (threads == 1) churn(0);
    else on_each_socket(churn);
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
}
