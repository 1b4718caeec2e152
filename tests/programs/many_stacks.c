/* Allocates from 2^20 different stacks. */
#include "common.h"

static void descend(unsigned path, int depth);

SEPARATE static void left(unsigned path, int depth) {
    descend(path, depth);
    KEEP(0);
}

SEPARATE static void right(unsigned path, int depth) {
    descend(path, depth);
    KEEP(1);
}

/* Each bit of `path` chooses one frame. */
static inline __attribute__((always_inline)) void descend(unsigned path, int depth) {
    if (depth == 0) {
        KEEP(malloc(1 + path % 16));
        return;
    }
    void (*next)(unsigned, int) = path >> depth & 1 ? left : right;
    next(path, depth - 1);
}

int main(void) {
    for (unsigned path = 0; path < 1 << 20; path++) descend(path << 1, 20);
}
