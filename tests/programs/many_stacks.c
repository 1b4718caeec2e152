/* Allocates from 2^20 different stacks. */
#include "paths.h"

static void arrive(unsigned path) { KEEP(malloc(1 + 2 * path % 16)); }

int main(void) {
    for (unsigned path = 0; path < 1 << 20; path++) descend(path, 20);
}
