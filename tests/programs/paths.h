/* Makes as many different call stacks as are wanted. The file that includes it defines `arrive`. */
#include "common.h"

static void arrive(unsigned path);
static void descend(unsigned path, int depth);

SEPARATE static void left(unsigned path, int depth) {
    descend(path, depth);
    KEEP(0);
}

SEPARATE static void right(unsigned path, int depth) {
    descend(path, depth);
    KEEP(1);
}

/* Each of the lowest `depth` bits of `path` chooses one frame on the way to `arrive`. */
static inline __attribute__((always_inline)) void descend(unsigned path, int depth) {
    if (depth == 0) {
        arrive(path);
        return;
    }
    void (*next)(unsigned, int) = path >> (depth - 1) & 1 ? left : right;
    next(path, depth - 1);
}
