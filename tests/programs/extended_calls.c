/* Uses the calls that a preloaded allocator has besides malloc's family, and prints which it found.
 *
 * Each call allocates a size of its own, and every block is freed. Like many programs, it learns
 * which allocator it has from weak symbols. */
#include "common.h"

#define WEAK __attribute__((weak))
WEAK void *mallocx(size_t, int);
WEAK void *rallocx(void *, size_t, int);
WEAK void sdallocx(void *, size_t, int);
WEAK void *tc_malloc(size_t);
WEAK void *tc_realloc(void *, size_t);
WEAK void tc_free_sized(void *, size_t);
WEAK void *mi_zalloc(size_t);
WEAK void *mi_reallocn(void *, size_t, size_t);
WEAK void mi_free_size(void *, size_t);
WEAK void free_sized(void *, size_t);

enum { FIRST_BYTES = 10009, GROWN_BYTES = 70001, PLAIN_BYTES = 30011 };

int main(void) {
    if (mallocx) {
        puts("jemalloc");
        sdallocx(rallocx(mallocx(FIRST_BYTES, 0), GROWN_BYTES, 0), GROWN_BYTES, 0);
    }
    if (tc_malloc) {
        puts("tcmalloc");
        tc_free_sized(tc_realloc(tc_malloc(FIRST_BYTES), GROWN_BYTES), GROWN_BYTES);
    }
    if (mi_zalloc) {
        puts("mimalloc");
        mi_free_size(mi_reallocn(mi_zalloc(FIRST_BYTES), GROWN_BYTES, 1), GROWN_BYTES);
    }
    if (free_sized) {
        puts("C23");
        free_sized(filled(malloc(PLAIN_BYTES), PLAIN_BYTES), PLAIN_BYTES);
    }
}
