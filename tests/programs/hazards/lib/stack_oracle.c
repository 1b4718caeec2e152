/* Preloaded behind libmemprof.so, it unwinds one allocation in 127 with libgcc. For each it writes four words to `oracle`:
 * the block, its size, and the depth and a hash of its stack. For programs with one thread. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

#define MOST_FRAMES 200
#define FIRST 1000
#define EVERY 127

void memprof_v1_phase(const char *);

static FILE *out;
static int is_busy;
static void *interposed[2];

static void *module_of(void *address) {
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : NULL;
}

__attribute__((constructor)) static void begin(void) {
    void *frame;
    backtrace(&frame, 1);
    interposed[0] = module_of(begin), interposed[1] = module_of(memprof_v1_phase);
    out = fopen("oracle", "w");
}

static int is_interposed(void *address) { return module_of(address) == interposed[0] || module_of(address) == interposed[1]; }

static void *noted(void *block, size_t size) {
    static long calls;
    if (!out || is_busy || !block || ++calls < FIRST) return block;
    /* The mark in the log from which the test counts. */
    if (calls == FIRST) memprof_v1_phase("oracle");
    if ((calls - FIRST) % EVERY != 0) return block;
    is_busy = 1;
    void *frames[MOST_FRAMES + 16];
    int count = backtrace(frames, MOST_FRAMES + 16), first = 0;
    while (first < count && is_interposed(frames[first])) first++;
    uint64_t record[4] = {(uint64_t)block, size, 0, 0};
    for (int i = first; i < count && i < first + MOST_FRAMES; i++) record[2]++, record[3] = record[3] * 1000003 + (uint64_t)frames[i];
    fwrite(record, sizeof record, 1, out);
    is_busy = 0;
    return block;
}

void *malloc(size_t size) { return noted(__libc_malloc(size), size); }
void *calloc(size_t count, size_t each) { return noted(__libc_calloc(count, each), count * each); }
void *realloc(void *block, size_t size) { return noted(__libc_realloc(block, size), size); }
