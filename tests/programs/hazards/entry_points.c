/* Every allocator function, with overflow, zero and bad alignment. Prints each result and errno. */
#include "hazard.h"

#define SHOW(call)                                                              \
    do {                                                                        \
        errno = EDOM;                                                           \
        void *block = (call);                                                   \
        int after_call = errno;                                                 \
        free(block);                                                            \
        printf("%s: %d, errno %d then %d\n", #call, !block, after_call, errno); \
    } while (0)

static void *aligned(size_t alignment, size_t size) {
    void *block = NULL;
    printf("%d ", posix_memalign(&block, alignment, size));
    return block;
}

static void *small(void) { return malloc(1); }

int main(void) {
    volatile size_t huge = -1, zero = 0, odd = 24;
    SHOW(malloc(zero));
    SHOW(malloc(huge));
    SHOW(malloc(43001));
    SHOW(calloc(zero, 1));
    SHOW(calloc(huge, 2));
    SHOW(calloc(2, 21501));
    SHOW(realloc(NULL, zero));
    SHOW(realloc(small(), zero));
    SHOW(realloc(malloc(43100), huge));
    SHOW(realloc(small(), 43003));
    SHOW(reallocarray(NULL, huge, 2));
    SHOW(reallocarray(small(), 2, 21502));
    SHOW(aligned(odd, 8));
    SHOW(aligned(64, huge));
    SHOW(aligned(64, zero));
    SHOW(aligned(64, 43005));
    SHOW(aligned_alloc(odd, 48));
    SHOW(aligned_alloc(64, huge));
    SHOW(aligned_alloc(2, 43006));
#if __GLIBC_PREREQ(2, 19)
    /* Before that version, this call never returns. */
    SHOW(memalign(huge, 8));
#endif
    SHOW(memalign(odd, 8));
    SHOW(memalign(64, 43007));
    SHOW(valloc(huge));
    SHOW(valloc(43008));
    SHOW(pvalloc(huge));
    SHOW(pvalloc(45000));
    SHOW((mmap(NULL, zero, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), NULL));
    SHOW((mmap(NULL, 1, PROT_READ, MAP_PRIVATE, -1, 0), NULL));
    SHOW((munmap((void *)1, 1), NULL));
    SHOW((mremap((void *)4096, 1, 1, 0), NULL));
    SHOW((sbrk(huge / 2), NULL));
    mark();
}
