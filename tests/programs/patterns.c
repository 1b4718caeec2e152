/* Each pattern in another shape than the examples give it. The argument picks one; its object is named `subject`. */
#include "common.h"

#define WORDS (4 * MIB)
#define BYTES (WORDS * sizeof(long))
#define IS(name) (strcmp(mode, name) == 0)

static const char *mode;
static long subject_static[WORDS];
static _Alignas(64) volatile long subject_counters[8];
static long *array;
static void **nodes[1 << 17];
static pthread_barrier_t barrier;

SEPARATE static long *subject_heap(size_t bytes) { return filled(aligned_alloc(4096, bytes), bytes); }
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

static void *work(void *argument) {
    intptr_t socket = (intptr_t)argument;
    run_on_socket(socket);
    uint64_t seed = socket;
    if (IS("handed-over") && socket == 1) {
        void **link = nodes[0];
        FOR_SECONDS(0.6) for (int i = 0; i < 20000; i++) link = *link;
        KEEP(link);
    }
    if (IS("phases")) {
        for (int phase = 0; phase < 6; phase++) {
            if (phase % 2 == socket) FOR_SECONDS(0.12) sweep(subject_static, WORDS);
            pthread_barrier_wait(&barrier);
        }
    }
    if (IS("built-then-read")) {
        if (socket == 0) FOR_SECONDS(0.3) sweep(array, WORDS);
        pthread_barrier_wait(&barrier);
        FOR_SECONDS(0.5) scan(array, WORDS);
    }
    if (IS("dynamic")) FOR_SECONDS(0.6) sweep(array + random_below(&seed, 256) * (WORDS / 256), WORDS / 256);
    if (IS("halves") || IS("unpinned")) {
        if (IS("unpinned")) syscall(SYS_sched_setaffinity, 0, 8, &(long){-1});
        FOR_SECONDS(0.5) sweep(array + socket * WORDS / 2, WORDS / 2);
    }
    if (IS("stripes")) FOR_SECONDS(0.5) for (int stripe = socket; stripe < 8; stripe += 2) scan(subject_static + stripe * WORDS / 8, WORDS / 8);
    if (IS("slow-scan") && socket == 0) FOR_SECONDS(0.4) scan(array, WORDS);
    if (IS("slow-shared")) read_at_random(array, WORDS, 0.4);
    if (IS("small-table") && socket == 1) read_at_random(array, 512, 1.5);
    if (IS("false-sharing")) FOR_SECONDS(0.4) for (int i = 0; i < 50000; i++) subject_counters[socket]++;
    if (IS("true-sharing")) FOR_SECONDS(0.4) for (int i = 0; i < 50000; i++) __atomic_fetch_add(subject_counters, 1, __ATOMIC_RELAXED);
    if (IS("reallocated") && socket == 0) FOR_SECONDS(0.5) free(subject_heap(40 * MIB));
    if (IS("cold") && socket == 0) read_at_random(filled(subject_static, BYTES), WORDS, 1);
    if (IS("inherited") && socket == 1) read_at_random(array, WORDS, 0.5);
    return NULL;
}

SEPARATE static void former_owner(void) { free(filled(malloc(BYTES + 8192), BYTES + 8192)); }

int main(int argc, char **argv) {
    mode = argc > 1 ? argv[1] : "";
    run_on_socket(0);
    pthread_barrier_init(&barrier, NULL, SOCKETS);
    if (IS("inherited")) former_owner();
    if (IS("handed-over")) subject_list();
    if (IS("phases") || IS("stripes")) filled(subject_static, BYTES);
    if (IS("built-then-read") || IS("halves") || IS("unpinned")) array = subject_mapping(0);
    if (IS("slow-scan") || IS("slow-shared")) array = subject_mapping(2);
    if (IS("dynamic") || IS("cold") || IS("inherited")) array = subject_heap(BYTES);
    if (IS("small-table")) array = subject_heap(4096);
    on_each_socket(work);
}
