/* Allocates and frees small blocks from 16 sites, 8 frames deep.
 * Usage: churn PAIRS [THREADS]. With two threads, each frees the other's blocks. Prints its CPU
 * seconds. */
#include "common.h"

#define BATCH 4096

/* Defines a function that only calls another. KEEP stops that from becoming a jump, which would
 * leave no frame. */
#define LEVEL(name, inner)                    \
    SEPARATE static void *name(size_t size) { \
        void *block = inner(size);            \
        KEEP(block);                          \
        return block;                         \
    }

LEVEL(level1, malloc)
LEVEL(level2, level1)
LEVEL(level3, level2)
LEVEL(level4, level3)
LEVEL(level5, level4)
LEVEL(level6, level5)

LEVEL(site0, level6)
LEVEL(site1, level6)
LEVEL(site2, level6)
LEVEL(site3, level6)
LEVEL(site4, level6)
LEVEL(site5, level6)
LEVEL(site6, level6)
LEVEL(site7, level6)
LEVEL(site8, level6)
LEVEL(site9, level6)
LEVEL(site10, level6)
LEVEL(site11, level6)
LEVEL(site12, level6)
LEVEL(site13, level6)
LEVEL(site14, level6)
LEVEL(site15, level6)

static void *(*const sites[])(size_t) = {
    site0, site1, site2,  site3,  site4,  site5,  site6,  site7,
    site8, site9, site10, site11, site12, site13, site14, site15,
};

static long pairs;
static long threads;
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
    if (threads == 1)
        churn(0);
    else
        on_each_socket(churn);
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
}
