/* For the three-node guest: objects that a plan should move, and others that it must not. Prints a
 * checksum, and writes each object's pages on each node, as the kernel gives them, to `pages.json`.
 * The argument picks a scenario. */
#include "common.h"
#include <malloc.h>
#include <sys/wait.h>

#define WORDS (2 * MIB)
#define BYTES (WORDS * sizeof(long))

static FILE *pages;
static pthread_barrier_t barrier;
static long table[WORDS];
static long *handed, *halves, *promoted, *bystander;

/* Writes the nodes of one page in seven of a range, and its policy. */
static void note(const char *name, void *start, size_t bytes) {
    long on_node[3] = {0};
    for (char *page = start; page < (char *)start + bytes; page += 7 * 4096) {
        int node = -1;
        syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0);
        if (node >= 0) on_node[node]++;
    }
    int mode = -1;
    syscall(SYS_get_mempolicy, &mode, NULL, 0, (char *)start + bytes / 2, MPOL_F_ADDR);
    fprintf(pages, "\"%s\": {\"nodes\": [%ld, %ld, %ld], \"policy\": %d},\n", name, on_node[0],
            on_node[1], on_node[2], mode);
}

#define BLOCK(name) \
    SEPARATE static long *name(void) { return filled(malloc(BYTES), BYTES); }
BLOCK(make_handed)
BLOCK(make_promoted)
BLOCK(make_bystander)
BLOCK(make_hot)
BLOCK(make_cold)
BLOCK(make_next)

SEPARATE static long *make_halves(void) {
    return filled(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                  BYTES);
}

SEPARATE static void sweep(long *words, size_t count) {
    for (size_t i = 0; i < count; i++) words[i] ^= words[i] >> 63;
}

/* Runs for so long that the samples of the set-up, which a plan cannot make local, hardly count. */
static void *work(void *argument) {
    intptr_t socket = (intptr_t)argument;
    run_on_socket(socket);
    pthread_barrier_wait(&barrier);
    /* Spreading the table pays only if it has a good part of all the accesses. */
    read_at_random(table, WORDS, 5);
    FOR_SECONDS(2) sweep(halves + socket * WORDS / 2, WORDS / 2);
    read_at_random(socket ? handed : promoted, WORDS, 5);
    if (socket == 0) read_at_random(bystander, WORDS, 0.8);
    return NULL;
}

/* Gives one object for each kind of finding, and a bystander that has none. */
static void findings(void) {
    handed = make_handed();
    bystander = make_bystander();
    halves = make_halves();
    filled(table, BYTES);
    /* As if DRAM had been full just then. */
    unsigned long slow_node = 1ul << 2;
    syscall(SYS_set_mempolicy, MPOL_BIND, &slow_node, 64);
    promoted = make_promoted();
    syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0);
    pthread_barrier_init(&barrier, NULL, SOCKETS);
    on_each_socket(work);
    note("handed", handed, BYTES);
    note("promoted", promoted, BYTES);
    note("bystander", bystander, BYTES);
    note("table", table, BYTES);
    note("first_half", halves, BYTES / 2);
    note("second_half", halves + WORDS / 2, BYTES / 2);
    printf("%ld\n", handed[5] + halves[WORDS - 1] + promoted[7] + table[9]);
}

/* Gives a hot object and a cold one. */
static void tiers(void) {
    long *cold = make_cold();
    long *hot = make_hot();
    read_at_random(hot, WORDS, 0.6);
    read_at_random(cold, WORDS, 0.02);
    note("hot", hot, BYTES);
    note("cold", cold, BYTES);
}

/* Aborts unless a block still holds what `filled` wrote. */
static long *checked(long *words) {
    if (words == NULL || words == MAP_FAILED) abort();
    for (size_t i = 0; i < WORDS; i += 509) {
        if (words[i] != 0x0101010101010101) abort();
    }
    return words;
}

/* Frees, reuses, resizes and forks placed memory, whose policy must follow it and go no further. */
static void lives(void) {
    long *before = make_bystander();
    long *block = make_handed();
    long *after = make_bystander();
    note("before", before, BYTES);
    note("placed", block, BYTES);
    note("after", after, BYTES);
    uintptr_t address = (uintptr_t)block;
    free(block);
    block = make_next();
    if ((uintptr_t)block != address) abort();
    note("next_user", block, BYTES);

    block = make_handed();
    KEEP(make_bystander());
    block = filled(checked(realloc(block, 2 * BYTES)), 2 * BYTES);
    note("reallocated", block, 2 * BYTES);
    note("left_behind", make_next(), BYTES);
    note("striped", make_hot(), BYTES);
    note("local", make_cold(), BYTES);

    long *mapping = make_halves();
    int status;
    if (fork() == 0) {
        checked(mremap(mapping, BYTES, 2 * BYTES, MREMAP_MAYMOVE));
        _exit(0);
    }
    if (wait(&status) < 0 || status != 0) abort();
    mapping = filled(checked(mremap(mapping, BYTES, 4 * BYTES, MREMAP_MAYMOVE)), 4 * BYTES);
    note("remapped_start", mapping, BYTES);
    note("remapped_end", mapping + 3 * WORDS, BYTES);
}

int main(int argc, char **argv) {
    /* All blocks then lie side by side, and share huge pages. */
    mallopt(M_MMAP_MAX, 0);
    run_on_socket(0);
    pages = fopen("pages.json", "w");
    fputs("{", pages);
    if (argc < 2) {
        findings();
    } else if (strcmp(argv[1], "tiers") == 0) {
        tiers();
    } else {
        lives();
    }
    fputs("\"end\": null}\n", pages);
}
