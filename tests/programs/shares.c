/* Spends a different time on each of several objects, in a different way. Prints each object's name
 * and CPU time. */
#include "common.h"

#define WORDS (8 * MIB)
#define BYTES (WORDS * sizeof(long))
#define TIMED(name, seconds, statement)                 \
    do {                                                \
        double start = cpu_seconds();                   \
        FOR_SECONDS(seconds) statement;                 \
        printf("%s %f\n", name, cpu_seconds() - start); \
    } while (0)

static void *chain[WORDS];

SEPARATE static long *make_scanned(void) { return filled(malloc(BYTES), BYTES); }
SEPARATE static long *make_updated(void) { return filled(malloc(BYTES), BYTES); }
SEPARATE static long *make_copy_source(void) { return filled(malloc(BYTES), BYTES); }
SEPARATE static long *make_copy_target(void) { return filled(malloc(BYTES), BYTES); }
SEPARATE static long *make_mapped(void) {
    return filled(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                  BYTES);
}

SEPARATE static void scan(const long *array, size_t words) {
    long sum = 0;
    for (size_t i = 0; i < words; i++) sum += array[i];
    KEEP(sum);
}

SEPARATE static void update(long *array) {
    for (size_t i = 0; i < WORDS; i++) array[i] += i;
}

SEPARATE static void **chase(void **link) {
    for (int i = 0; i < 50000; i++) link = *link;
    return link;
}

int main(void) {
    long on_stack[MIB / 2];
    long *scanned = make_scanned();
    long *updated = make_updated();
    long *mapped = make_mapped();
    long *source = make_copy_source();
    long *target = make_copy_target();
    filled(on_stack, sizeof on_stack);
    for (size_t i = 0; i < WORDS; i++) chain[i] = &chain[(i * 1664525 + 1013904223) % WORDS];
    void **link = chain;

    memprof_phase("timed");
    TIMED("make_scanned", 1.5, scan(scanned, WORDS));
    TIMED("make_mapped", 2.1, read_at_random(mapped, WORDS, 0.01));
    TIMED("chain", 1.2, link = chase(link));
    TIMED("make_updated", 1.8, update(updated));
    TIMED("make_copy", 0.9, KEEP(memcpy(target, source, BYTES)));
    TIMED("on_stack", 0.6, scan(on_stack, MIB / 2));
}
