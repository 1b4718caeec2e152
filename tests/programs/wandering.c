/* For the three-node guest with balancing on: gives the kernel pages and threads to move. */
#include "common.h"

#define WORDS (2 * MIB)
#define BYTES (WORDS * sizeof(long))
#define CPUS_OF_NODE_0 0x3ul
#define CPUS_OF_NODE_1 0xcul
#define ALL_CPUS (~0ul)

#define BLOCK(name) \
    SEPARATE static long *name(void) { return filled(malloc(BYTES), BYTES); }
BLOCK(make_stranded)
BLOCK(make_bounced)
BLOCK(make_private)

static volatile int is_over;

static void bind_to_node(long *block, int node, int flags) {
    uintptr_t first_page = (uintptr_t)block & -4096;
    unsigned long nodes = 1ul << node;
    syscall(SYS_mbind, first_page, BYTES, MPOL_BIND | flags, &nodes, 64, MPOL_MF_MOVE);
}

static void run_on_cpus(unsigned long mask) {
    syscall(SYS_sched_setaffinity, 0, sizeof mask, &mask);
}

/* Keeps leaving its home node. Its memory cannot follow it, so the kernel can only bring it back.
 */
static void *displaced(void *argument) {
    intptr_t home = (intptr_t)argument % 2;
    long *block = make_private();
    bind_to_node(block, home, MPOL_F_NUMA_BALANCING);
    while (!is_over) {
        run_on_cpus(home == 0 ? CPUS_OF_NODE_1 : CPUS_OF_NODE_0);
        run_on_cpus(ALL_CPUS);
        read_at_random(block, WORDS, 0.1);
    }
    return NULL;
}

static int node_of(void *page) {
    int node = -1;
    syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0);
    return node;
}

int main(void) {
    run_on_socket(0);
    long *stranded = make_stranded();
    run_on_socket(1);
    pthread_t threads[3];
    for (intptr_t i = 0; i < 3; i++) pthread_create(&threads[i], NULL, displaced, (void *)i);

    /* The balancer takes a while to start moving pages. */
    for (int round = 0; round < 200 && node_of(stranded + WORDS / 2) != 1; round++)
        read_at_random(stranded, WORDS, 0.1);
    read_at_random(stranded, WORDS, 4);
    is_over = 1;
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);

    long *bounced = make_bounced();
    for (int turn = 0; turn < 4; turn++) {
        bind_to_node(bounced, 1 + turn % 2, 0);
        read_at_random(bounced, WORDS, 0.4);
    }
}
