/* For the three-node guest. From node 0, reads an object on each node, and one that moves half-way
 * through. */
#include "common.h"

#define WORDS (2 * MIB)
#define BYTES (WORDS * sizeof(long))

static inline __attribute__((always_inline)) long *placed(long *block, int node) {
    unsigned long nodes = 1ul << node;
    if (syscall(SYS_mbind, block, BYTES, MPOL_BIND, &nodes, 64, MPOL_MF_MOVE) != 0) abort();
    return block;
}

#define OBJECT(name, node)                                                 \
    SEPARATE static long *name(void) {                                     \
        return filled(placed(aligned_alloc(2 * MIB, BYTES), node), BYTES); \
    }
OBJECT(near, 0)
OBJECT(far, 1)
OBJECT(slow, 2)
OBJECT(moving, 0)

int main(void) {
    run_on_socket(0);
    read_at_random(near(), WORDS, 1);
    read_at_random(far(), WORDS, 1);
    read_at_random(slow(), WORDS, 1);
    long *block = moving();
    read_at_random(block, WORDS, 1.5);
    read_at_random(placed(block, 1), WORDS, 1.5);
}
