/* The Apache case of the MemProf paper: threads on different sockets take turns with one pool.
 * With --fixed, they run on the same socket. */
#include "example.h"

#include <semaphore.h>

#define SLOTS (4 << 20)
#define REQUESTS_EACH 8

static int fixed;
static long *pool;
static sem_t turn[SOCKETS];

static long *create_pool(void) {
    long *slots = malloc(SLOTS * sizeof *slots);
    for (long i = 0; i < SLOTS; i++) slots[i] = i;
    return slots;
}

static void *serve(void *argument) {
    intptr_t self = (intptr_t)argument;
    run_on_socket(fixed ? 0 : self);
    uint64_t seed = self;
    for (int request = 0; request < REQUESTS_EACH; request++) {
        sem_wait(&turn[self]);
        FOR_SECONDS(0.07) {
            for (int i = 0; i < 20000; i++) pool[random_below(&seed, SLOTS)] += i;
        }
        sem_post(&turn[(self + 1) % SOCKETS]);
    }
    return NULL;
}

int main(int argc, char **argv) {
    fixed = wants_fixed_form(argc, argv);
    run_on_socket(0);
    pool = create_pool();
    for (int socket = 0; socket < SOCKETS; socket++) sem_init(&turn[socket], 0, socket == 0);
    on_each_socket(serve);
}
