/* Stands for a service. It reads a heap block and a static until it is killed, and writes the file
 * `ready` once it has begun. When the file `grow` appears, a new thread starts that writes
 * `counter`, which the main thread reads. */
#include "common.h"

static long table[MIB];
static volatile long counter;

SEPARATE static long *make_block(void) { return filled(malloc(32 * MIB), 32 * MIB); }
SEPARATE static void bump(void) { counter = 1; }
SEPARATE static void peek(void) { KEEP(counter + 1); }

static void *late(void *argument) {
    long on_stack[4096];
    pthread_setname_np(pthread_self(), "latecomer");
    filled(on_stack, sizeof on_stack);
    for (;;) {
        read_at_random(on_stack, 4096, 0.001);
        bump();
    }
    return argument;
}

int main(void) {
    long *block = make_block();
    filled(table, sizeof table);

    /* The file is renamed into place, so that nobody reads it half written. */
    FILE *ready = fopen("starting", "w");
    fprintf(ready, "%d", getpid());
    fclose(ready);
    rename("starting", "ready");

    pthread_t thread = 0;
    for (;;) {
        read_at_random(block, 4 * MIB, 0.002);
        read_at_random(table, MIB, 0.002);
        if (thread == 0 && access("grow", F_OK) == 0) pthread_create(&thread, NULL, late, NULL);
        peek();
    }
}
