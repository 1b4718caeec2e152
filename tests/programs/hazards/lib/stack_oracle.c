/* Preloaded behind libmemprof.so, it unwinds some allocations with libgcc. For each it writes four words to `oracle`:
 * the block, its size, and the depth and a hash of its stack. For programs with one thread. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

#define MOST_FRAMES 200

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
    interposed[0] = module_of(begin), interposed[1] = module_of(dlsym(RTLD_DEFAULT, "memprof_v1_phase"));
    out = fopen("oracle", "w");
}

static int is_interposed(void *address) { return module_of(address) == interposed[0] || module_of(address) == interposed[1]; }

static void *noted(void *block, size_t size) {
    /* By value and not by count, so that the test can tell which of the log's allocations these are. */
    if (!out || is_busy || ((uint64_t)block + size) * 0x9e3779b97f4a7c15 >> 59 != 0) return block;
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
