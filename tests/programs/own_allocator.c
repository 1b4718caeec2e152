/* Has an allocator inside it under other names than malloc's, as most Rust services do.
 *
 * This one is a stand-in, with the names and the message that jemalloc has in such a program. */
#include "common.h"

static char *next_free;

SEPARATE void *_rjem_je_pages_map(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) fputs("<jemalloc>: out of memory\n", stderr);
    return pages;
}

SEPARATE void *_rjem_malloc(size_t bytes) {
    if (next_free == NULL) next_free = _rjem_je_pages_map(64 * MIB);
    next_free += bytes;
    return next_free - bytes;
}

SEPARATE void *_rjem_mallocx(size_t bytes) { return _rjem_malloc(bytes); }

#define BUILDER(name)                                                   \
    SEPARATE static long *name(void) {                                  \
        volatile long *words = _rjem_malloc(16 * MIB);                  \
        for (size_t i = 0; i < 2 * MIB; i += 8) words[i] = __LINE__;    \
        return (long *)words;                                           \
    }
BUILDER(build_index)
BUILDER(build_cache)

int main(void) {
    long *index = build_index();
    long *cache = build_cache();
    read_at_random(index, 2 * MIB, 0.1);
    read_at_random(cache, 2 * MIB, 0.1);
}
