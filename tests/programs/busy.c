/* Reads one heap block and one static array. Each gets the seconds in the first argument. */
#include "common.h"

static long table[4 * MIB];

SEPARATE static long *make_block(void) { return filled(malloc(32 * MIB), 32 * MIB); }

int main(int argc, char **argv) {
    double seconds = argc > 1 ? atof(argv[1]) : 0.2;
    read_at_random(make_block(), 4 * MIB, seconds);
    read_at_random(filled(table, sizeof table), 4 * MIB, seconds);
    puts("done");
}
