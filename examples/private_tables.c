/* The Psearchy case of the MemProf paper: each thread has a table of its own, but the main thread
 * made them all. With --fixed, each thread makes its own. */
#include "example.h"

#define BUCKETS (8 << 20)

static unsigned *tables[SOCKETS];

static unsigned *make_table(void) {
    unsigned *table = malloc(BUCKETS * sizeof *table);
    for (unsigned i = 0; i < BUCKETS; i++) table[i] = i;
    return table;
}

static void *index_words(void *socket) {
    run_on_socket((intptr_t)socket);
    unsigned *table = tables[(intptr_t)socket];
    if (table == NULL) table = make_table();
    uint64_t seed = (intptr_t)socket;
    FOR_SECONDS(1) {
        for (int i = 0; i < 100000; i++) table[random_below(&seed, BUCKETS)]++;
    }
    return table;
}

int main(int argc, char **argv) {
    run_on_socket(0);
    if (!wants_fixed_form(argc, argv)) {
        for (int socket = 0; socket < SOCKETS; socket++) tables[socket] = make_table();
    }
    on_each_socket(index_words);
}
