/* What the tests' programs share. */
#include "example.h"
#include "memprof.h"
#include <sys/mman.h>

#define MIB (1ul << 20)
/* Keeps a function out of line and whole, so that it is a frame of its own on every stack. */
#define SEPARATE __attribute__((noipa))
/* Makes the compiler believe that a value, and all memory, is used. */
#define KEEP(value) __asm__ volatile("" : : "g"(value) : "memory")

/* Writes to every byte of a block, which gives it pages, and returns it. */
static inline void *filled(void *block, size_t bytes) {
    KEEP(block);
    return memset(block, 1, bytes);
}

/* Reads an array for so many seconds of CPU time. `words` must be a power of two. */
SEPARATE __attribute__((unused)) static void read_at_random(const long *array, size_t words,
                                                            double seconds) {
    uint64_t seed = (uint64_t)&seed;
    long sum = 0;
    FOR_SECONDS(seconds) {
        for (int i = 0; i < 50000; i++) sum += array[random_below(&seed, 1ul << 31) & (words - 1)];
    }
    KEEP(sum);
}
