/* Few allocations, and a fixed amount of work on them. With `touch` it prints the microseconds that
 * each page fault took. With `steady [ROUNDS]` it prints the seconds that random reads took once
 * every page was there. */
#include "common.h"

#define WORDS (64 * MIB)
#define WORDS_IN_PAGE 512
#define READS_IN_ROUND 80000000

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    long *array = malloc(WORDS * sizeof *array);
    double start = seconds();
    for (size_t i = 0; i < WORDS; i += WORDS_IN_PAGE) array[i] = 1;
    KEEP(array);
    if (argc > 1 && strcmp(argv[1], "touch") == 0) {
        printf("%f\n", (seconds() - start) * 1e6 / (WORDS / WORDS_IN_PAGE));
        return 0;
    }

    long reads = READS_IN_ROUND * (argc > 2 ? atol(argv[2]) : 1);
    long sum = 0;
    uint64_t seed = 1;
    start = seconds();
    for (long i = 0; i < reads; i++) sum += array[random_below(&seed, WORDS)];
    KEEP(sum);
    printf("%f\n", seconds() - start);
}
