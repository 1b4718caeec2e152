/* Four workers use four objects, each in another way, and the main thread fills all but one. With
 * the argument `free` the workers may run on any CPU, and otherwise each keeps to its own. */
#include "common.h"

#define WORKERS 4
#define WORDS (4 * MIB)
#define PART (WORDS / WORKERS)

static int is_free;
static cpu_set_t all_cpus;
static long *field, *table, *histories[WORKERS];
static pthread_barrier_t barrier;

static long *allocate(size_t words) {
    return filled(malloc(words * sizeof(long)), words * sizeof(long));
}

/* Each worker sweeps one quarter of this. */
SEPARATE static void make_field(void) { field = allocate(WORDS); }

/* All of them read and write all of this. */
SEPARATE static void make_table(void) { table = allocate(WORDS / 2); }

/* Each uses one of these. */
SEPARATE static void make_histories(void) {
    for (int worker = 0; worker < WORKERS; worker++) histories[worker] = allocate(PART);
}

/* Each fills one of these for itself, so it is well placed already and must stay so. */
SEPARATE static void make_scratch(long **scratch) { *scratch = allocate(PART); }

/* Every object gets the same kind of access, so that they differ only in who makes it. */
SEPARATE static void update(long *words, size_t count, uint64_t seed) {
    FOR_SECONDS(0.005) {
        for (int i = 0; i < 5000; i++) words[random_below(&seed, 1ul << 31) & (count - 1)] += 1;
    }
}

static void run_on_cpu(int cpu) {
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    CPU_SET(cpu, &chosen);
    sched_setaffinity(0, sizeof chosen, &chosen);
}

static void *work(void *argument) {
    const int worker = (intptr_t)argument;
    run_on_cpu(worker);
    pthread_barrier_wait(&barrier);
    /* Left to itself, the scheduler may start two workers on the main thread's CPU. The shared
     * table is then so often local that pinning them apart would harm it, and the planner refuses.
     */
    if (is_free) sched_setaffinity(0, sizeof all_cpus, &all_cpus);
    long *scratch;
    make_scratch(&scratch);

    uint64_t seed = (uint64_t)worker << 32;
    FOR_SECONDS(4) {
        update(field + worker * PART, PART, seed++);
        update(table, WORDS / 2, seed++);
        update(histories[worker], PART, seed++);
        update(scratch, PART, seed++);
    }
    return NULL;
}

int main(int argc, char **argv) {
    is_free = argc == 2 && strcmp(argv[1], "free") == 0;
    sched_getaffinity(0, sizeof all_cpus, &all_cpus);
    if (!is_free) run_on_cpu(0);
    make_field();
    make_table();
    make_histories();

    pthread_barrier_init(&barrier, NULL, WORKERS);
    pthread_t workers[WORKERS];
    for (intptr_t i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, (void *)i);
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
}
