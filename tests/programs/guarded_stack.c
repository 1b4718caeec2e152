/* Runs a thread that reads its own stack, which has a guard as glibc 2.42 makes it: a page of the
 * same mapping. It says when the thread is there, and runs until it is killed. */
#include "common.h"

#define GUARD_INSTALL 102

static void *read_own_stack(void *unused) {
    long array[1 << 16];
    filled(array, sizeof array);
    for (;;) read_at_random(array, 1 << 16, 1);
    return unused;
}

int main(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
    char *stack = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (madvise(stack, 4096, GUARD_INSTALL) != 0) return 1;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, 8 * MIB);
    pthread_t thread;
    pthread_create(&thread, &attributes, read_own_stack, NULL);
    fprintf(stderr, "ready\n");
    pthread_join(thread, NULL);
}
