/* Loops that invite the wrong attribution. The argument picks one. */
#include "common.h"

#define WORDS (16 * MIB)

static int tiny[512];

SEPARATE static long *make_big(void) { return filled(malloc(WORDS * sizeof(long)), 1); }
SEPARATE static long *first_owner(void) { return filled(malloc(64 << 10), 64 << 10); }
SEPARATE static long *second_owner(void) { return filled(malloc(64 << 10), 64 << 10); }

/* Each look-up waits for the last, so that nearly all of the time is spent waiting for `big`.
   Where misses overlap, a CPU may really spend a tenth of it on `tiny`. */
SEPARATE static void look_up(const long *big) {
    uint64_t seed = 1;
    long sum = 0;
    FOR_SECONDS(2) {
        for (int i = 0; i < 50000; i++) {
            sum += tiny[big[random_below(&seed, WORDS)] & 511];
            seed += sum;
        }
    }
    KEEP(sum);
}

SEPARATE static void chase(void **link) {
    long sum = 0;
    FOR_SECONDS(2) {
        for (int i = 0; i < 50000; i++) {
            link = *link;
            sum += tiny[i & 511];
        }
    }
    KEEP(sum);
    KEEP(link);
}

/* Reads the start of each of the profiler's mappings whose line in /proc has `name`. */
SEPARATE static void read_mappings_named(const char *name) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4200];
    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, name) && strstr(line, " rw")) {
            read_at_random((long *)strtoul(line, NULL, 16), 512, 0.2);
        }
    }
    fclose(maps);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    KEEP(tiny);
    if (strcmp(mode, "registers") == 0) {
        uint64_t seed = 1;
        FOR_SECONDS(0.5) {
            for (int i = 0; i < 5000000; i++) random_below(&seed, 2);
        }
        KEEP(seed);
    } else if (strcmp(mode, "profilers_memory") == 0) {
        read_mappings_named("/lifetimes");
        read_mappings_named("/libmemprof");
    } else if (strcmp(mode, "reuse") == 0) {
        for (int turn = 0; turn < 40; turn++) {
            long *block = turn % 2 ? second_owner() : first_owner();
            printf("%p\n", (void *)block);
            read_at_random(block, 8 << 10, turn % 2 ? 0.03 : 0.01);
            free(block);
        }
    } else {
        long *big = make_big();
        for (size_t i = 0; i < WORDS; i++) big[i] = (long)&big[(i * 1664525 + 1013904223) % WORDS];
        memprof_phase("timed");
        if (strcmp(mode, "chase") == 0) {
            chase((void **)big);
        } else {
            look_up(big);
        }
    }
}
