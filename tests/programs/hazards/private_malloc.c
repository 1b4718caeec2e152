/* Has its own malloc, which cannot be interposed. */
#include "hazard.h"

static _Alignas(16) char arena[1 << 22];
static size_t used;

void *malloc(size_t size) {
    size_t rounded = (size + 16) & ~15ul;
    return arena + __atomic_fetch_add(&used, rounded, __ATOMIC_RELAXED);
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    if (old != NULL) memmove(block, old, size);
    return block;
}

void free(void *block) { (void)block; }

int main(void) {
    char *block = reallocarray(strdup("kept"), 1 << 20, 1);
    for (int i = 0; i < 60000000; i++) block[8 + i % 1000000]++;
    puts(block);
}
