/* Preloaded behind libmemprof.so, it unwinds one allocation in 127 with libgcc. For each it writes
 * words to `oracle`: the block, its size, the depth of its stack, and then the frames from the
 * innermost. For programs with one thread. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);

#define MOST_FRAMES 200
#define FIRST 1000
#define CHECK_EVERY 127

void memprof_v1_phase(const char *);

struct record {
    uint64_t block;
    uint64_t size;
    uint64_t depth;
};

static FILE *out;
static int is_busy;
static void *interposed[2];

static void *module_of(void *address) {
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : NULL;
}

__attribute__((constructor)) static void begin(void) {
    /* The first call loads libgcc, which allocates. */
    void *frame;
    backtrace(&frame, 1);
    interposed[0] = module_of(begin);
    interposed[1] = module_of(memprof_v1_phase);
    out = fopen("oracle", "w");
}

static int is_interposed(void *address) {
    return module_of(address) == interposed[0] || module_of(address) == interposed[1];
}

static void *noted(void *block, size_t size) {
    static long calls;
    if (!out || is_busy || !block) return block;
    calls++;
    if (calls < FIRST) return block;
    /* The mark in the log from which the test counts. */
    if (calls == FIRST) memprof_v1_phase("oracle");
    if ((calls - FIRST) % CHECK_EVERY != 0) return block;

    is_busy = 1;
    void *frames[MOST_FRAMES + 16];
    int count = backtrace(frames, MOST_FRAMES + 16);
    int first = 0;
    while (first < count && is_interposed(frames[first])) first++;
    int depth = count - first < MOST_FRAMES ? count - first : MOST_FRAMES;
    struct record record = {.block = (uint64_t)block, .size = size, .depth = (uint64_t)depth};
    fwrite(&record, sizeof record, 1, out);
    fwrite(frames + first, sizeof *frames, record.depth, out);
    is_busy = 0;
    return block;
}

void *malloc(size_t size) { return noted(__libc_malloc(size), size); }
void *calloc(size_t count, size_t each) { return noted(__libc_calloc(count, each), count * each); }
void *realloc(void *block, size_t size) { return noted(__libc_realloc(block, size), size); }
