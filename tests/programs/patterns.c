/* Each pattern in another shape than the examples give it. The argument picks one from the table of
 * modes, and the name of its object starts with `subject`. */
#include "common.h"

#define WORDS (4 * MIB)
#define BYTES (WORDS * sizeof(long))

static long subject_static[WORDS];
static _Alignas(64) volatile long subject_counters[8];
static long *array;
static void **nodes[1 << 17];
static pthread_barrier_t barrier;

SEPARATE static long *subject_heap(size_t bytes) {
    return filled(aligned_alloc(4096, bytes), bytes);
}

SEPARATE static long *subject_mapping(int node) {
    long *block = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned long nodes = 1ul << node;
    if (node != 0) syscall(SYS_mbind, block, BYTES, MPOL_BIND, &nodes, 64, 0);
    return filled(block, BYTES);
}

SEPARATE static void subject_list(void) {
    size_t count = sizeof nodes / sizeof *nodes;
    for (size_t i = 0; i < count; i++) nodes[i] = malloc(200);
    for (size_t i = 0; i < count; i++) *nodes[i] = nodes[(i * 1664525 + 1013904223) % count];
}

SEPARATE static void scan(const long *words, size_t count) {
    long sum = 0;
    for (size_t i = 0; i < count; i++) sum += words[i];
    KEEP(sum);
}

SEPARATE static void sweep(long *words, size_t count) {
    for (size_t i = 0; i < count; i++) words[i] += i;
}

SEPARATE static void former_owner(void) { free(filled(malloc(BYTES + 8192), BYTES + 8192)); }

/* Reads for a millisecond at a time. If the host stalls, a guest's CPU clock runs on but its timer
 * fires only once, so one long read could end with hardly any samples. Each short one is sure of
 * about one. */
static void read_in_slices(const long *words, size_t count, int milliseconds) {
    for (int slice = 0; slice < milliseconds; slice++) read_at_random(words, count, 0.001);
}

/* The main thread calls one of these on socket 0, before the workers start. */

static void fill_static(void) { filled(subject_static, BYTES); }
static void map_on_first_node(void) { array = subject_mapping(0); }
static void map_on_slow_node(void) { array = subject_mapping(2); }
static void allocate_array(void) { array = subject_heap(BYTES); }

/* Writing all of it would take nearly as many samples as a cold object may have. */
static void subject_idle_array(void) {
    array = aligned_alloc(4096, BYTES);
    for (size_t word = 0; word < WORDS; word += 4096 / sizeof *array) array[word] = 1;
}

static void allocate_small_table(void) { array = subject_heap(4096); }

static void allocate_recycled_pages(void) {
    former_owner();
    array = subject_heap(BYTES);
}

/* Then a worker on each socket calls one of these. */

static void follow_list(int socket) {
    if (socket != 1) return;
    void **link = nodes[0];
    FOR_SECONDS(0.6) {
        for (int i = 0; i < 20000; i++) link = *link;
    }
    KEEP(link);
}

static void take_turns(int socket) {
    for (int phase = 0; phase < 6; phase++) {
        if (phase % 2 == socket) {
            FOR_SECONDS(0.12) sweep(subject_static, WORDS);
        }
        pthread_barrier_wait(&barrier);
    }
}

static void build_then_read(int socket) {
    if (socket == 0) {
        FOR_SECONDS(0.3) sweep(array, WORDS);
    }
    pthread_barrier_wait(&barrier);
    FOR_SECONDS(0.5) scan(array, WORDS);
}

static void sweep_random_parts(int socket) {
    uint64_t seed = socket;
    FOR_SECONDS(0.6) sweep(array + random_below(&seed, 256) * (WORDS / 256), WORDS / 256);
}

static void sweep_own_half(int socket) {
    FOR_SECONDS(0.5) sweep(array + socket * WORDS / 2, WORDS / 2);
}

static void sweep_own_half_unpinned(int socket) {
    unsigned long all_cpus = ~0ul;
    syscall(SYS_sched_setaffinity, 0, sizeof all_cpus, &all_cpus);
    sweep_own_half(socket);
}

static void scan_own_stripes(int socket) {
    FOR_SECONDS(0.5) {
        for (int stripe = socket; stripe < 8; stripe += 2)
            scan(subject_static + stripe * WORDS / 8, WORDS / 8);
    }
}

static void scan_from_first_socket(int socket) {
    if (socket != 0) return;
    FOR_SECONDS(0.4) scan(array, WORDS);
}

static void read_from_both_sockets(int socket) {
    (void)socket;
    read_at_random(array, WORDS, 0.4);
}

static void read_from_second_socket(int socket) {
    if (socket == 1) read_at_random(array, WORDS, 0.5);
}

static void read_small_table(int socket) {
    if (socket == 1) read_in_slices(array, 512, 1500);
}

static void read_something_else(int socket) {
    if (socket == 0) read_at_random(filled(subject_static, BYTES), WORDS, 3);
}

static void count_apart(int socket) {
    FOR_SECONDS(0.4) {
        for (int i = 0; i < 50000; i++) subject_counters[socket]++;
    }
}

static void count_together(int socket) {
    (void)socket;
    FOR_SECONDS(0.4) {
        for (int i = 0; i < 50000; i++) __atomic_fetch_add(subject_counters, 1, __ATOMIC_RELAXED);
    }
}

static void reallocate(int socket) {
    if (socket != 0) return;
    FOR_SECONDS(0.5) free(subject_heap(40 * MIB));
}

struct mode {
    const char *name;
    /* This is null if there is nothing to prepare. */
    void (*prepare)(void);
    void (*work)(int socket);
};

static const struct mode modes[] = {
    {"handed-over", subject_list, follow_list},
    {"phases", fill_static, take_turns},
    {"built-then-read", map_on_first_node, build_then_read},
    {"dynamic", allocate_array, sweep_random_parts},
    {"halves", map_on_first_node, sweep_own_half},
    {"unpinned", map_on_first_node, sweep_own_half_unpinned},
    {"stripes", fill_static, scan_own_stripes},
    {"slow-scan", map_on_slow_node, scan_from_first_socket},
    {"slow-shared", map_on_slow_node, read_from_both_sockets},
    {"small-table", allocate_small_table, read_small_table},
    {"false-sharing", NULL, count_apart},
    {"true-sharing", NULL, count_together},
    {"reallocated", NULL, reallocate},
    {"cold", subject_idle_array, read_something_else},
    {"inherited", allocate_recycled_pages, read_from_second_socket},
};

static const struct mode *mode;

static void *work(void *argument) {
    int socket = (intptr_t)argument;
    run_on_socket(socket);
    mode->work(socket);
    return NULL;
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (argc == 2 && strcmp(argv[1], modes[i].name) == 0) mode = &modes[i];
    }
    if (mode == NULL) {
        fprintf(stderr, "usage: %s MODE\n", argv[0]);
        return 2;
    }

    run_on_socket(0);
    pthread_barrier_init(&barrier, NULL, SOCKETS);
    if (mode->prepare != NULL) mode->prepare();
    on_each_socket(work);
}
