/* One busy block, for the tests that build, strip and load this file in many ways.
 *
 *   -DLIBRARY    leaves out `main`
 *   -DMOVE_TEXT  first copies the code to anonymous memory, as programs do to get huge pages */
#include "common.h"

enum { TILES = 300007 };

struct tile {
    long height, visits;
};

static inline __attribute__((always_inline)) struct tile *make_tiles(void) {
    return malloc(TILES * sizeof(struct tile));
}

SEPARATE static struct tile *load_atlas(void) {
    struct tile *atlas = make_tiles();
    for (int tile = 0; tile < TILES; tile++) atlas[tile].visits = 1;
    return atlas;
}

SEPARATE int explore(void) {
    struct tile *atlas = load_atlas();
    uint64_t seed = 1;
    FOR_SECONDS(0.08) {
        for (int step = 0; step < 50000; step++) atlas[random_below(&seed, TILES)].visits++;
    }
    return atlas[0].visits == 0;
}

#ifdef MOVE_TEXT
extern char _init[], etext[];

static void move_text(void) {
    uintptr_t first = (uintptr_t)_init / 4096 * 4096;
    size_t bytes = ((uintptr_t)etext / 4096 + 1) * 4096 - first;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(pages, (void *)first, bytes);
    mprotect(pages, bytes, PROT_READ | PROT_EXEC);
    if (mremap(pages, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, first) == MAP_FAILED) abort();
}
#else
static void move_text(void) {}
#endif

#ifdef LIBRARY
__attribute__((constructor)) static void start(void) { move_text(); }
#else
int main(void) {
    move_text();
    int status = explore();
    KEEP(status);
    return status;
}
#endif
