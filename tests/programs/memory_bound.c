/* Few allocations, and a fixed amount of work on them. With `touch` it prints the microseconds that
 * each page fault took, and otherwise the seconds that random reads took once every page was there.
 */
#include "common.h"

#define WORDS (64 * MIB)
#define WORDS_IN_PAGE 512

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

    long sum = 0;
    uint64_t seed = 1;
    start = seconds();
    for (long i = 0; i < 80000000; i++) sum += array[random_below(&seed, WORDS)];
    KEEP(sum);
    printf("%f\n", seconds() - start);
}
