/* Prints where in their pages its first blocks lie. That decides which of them share a cache line,
 * so a profiler that shifted them would hide false sharing, or make it up. */
#include "hazard.h"

int main(void) {
    for (size_t size = 8; size < 400; size += 24) printf("%zu\n", (size_t)malloc(size) % 4096);
    mark();
}
