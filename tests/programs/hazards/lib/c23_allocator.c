/* An allocator whose `free_sized` does not go through `free`, as is so of the real ones. */
#include <stddef.h>

extern void *__libc_malloc(size_t);
extern void __libc_free(void *);

void *malloc(size_t size) { return __libc_malloc(size); }

void free(void *block) { __libc_free(block); }

void free_sized(void *block, __attribute__((unused)) size_t size) { __libc_free(block); }
