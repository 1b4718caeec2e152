/* Loads under which a recorder's cost could follow the wrong thing. Usage: loads NAME [NUMBERS...]
 * The comment on each function says what its numbers are. */
#include "paths.h"
#include <sys/wait.h>

#define TABLE_WORDS (4 * MIB)

static long numbers[3];

static void run_threads(int count, void *(*work)(void *), void *argument) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) {
        if (pthread_create(&threads[i], NULL, work, argument) != 0) exit(1);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void wait_for_children(void) {
    while (wait(NULL) > 0) {
    }
}

SEPARATE static void hold_small_blocks(long count) {
    for (long i = 0; i < count; i++) KEEP(malloc(24));
}

SEPARATE static long *make_table(void) {
    return filled(malloc(TABLE_WORDS * 8), TABLE_WORDS * 8);
}

/* BLOCKS, CHILDREN: all the children live at once, and the last reads a table that it inherited. */
static void prefork(void) {
    hold_small_blocks(numbers[0]);
    long *table = make_table();
    for (long child = 1; child <= numbers[1]; child++) {
        if (fork() != 0) continue;
        KEEP(malloc(24));
        if (child == numbers[1]) read_at_random(table, TABLE_WORDS, 0.1);
        sleep(1);
        _exit(0);
    }
    wait_for_children();
}

/* BLOCKS, CHILDREN: each child runs another program at once. */
static void fork_and_exec(void) {
    hold_small_blocks(numbers[0]);
    for (long child = 0; child < numbers[1]; child++) {
        KEEP(malloc(24));
        if (fork() == 0) _exit(execl("/bin/true", "true", NULL));
        wait_for_children();
    }
}

static void arrive(unsigned path) {
    KEEP(path);
    void *block = malloc(40);
    KEEP(block);
    free(block);
}

SEPARATE static void *make_reply(void) { return filled(malloc(72), 72); }

static void *handle_request(void *reply) {
    pthread_setname_np(pthread_self(), "handler");
    for (unsigned site = 0; site < numbers[1]; site++) descend(site, 10);
    *(void **)reply = make_reply();
    return NULL;
}

/* THREADS, SITES: each thread allocates at every site, and leaves a block for the first to free. */
static void thread_after_thread(void) {
    for (long i = 0; i < numbers[0]; i++) {
        void *reply;
        run_threads(1, handle_request, &reply);
        free(reply);
    }
}

static void *read_briefly(void *table) {
    uint64_t seed = cpu_seconds() * 1e9;
    long sum = 0;
    FOR_SECONDS(0.0005) {
        for (int i = 0; i < 5000; i++) sum += ((long *)table)[random_below(&seed, TABLE_WORDS)];
    }
    KEEP(sum);
    return NULL;
}

SEPARATE static long *make_minor_table(void) {
    return filled(malloc(TABLE_WORDS * 8 + 8), TABLE_WORDS * 8);
}

/* THREADS: each reads one table for half a period. Then another is read for a tenth as long. */
static void brief_threads(void) {
    long *table = make_table();
    long *minor_table = make_minor_table();
    for (long i = 0; i < numbers[0]; i += 10) run_threads(10, read_briefly, table);
    read_at_random(minor_table, TABLE_WORDS, numbers[0] * 0.00005);
}

static void *read_for_a_while(void *table) {
    read_at_random(table, TABLE_WORDS, numbers[0] / 1000.0);
    return NULL;
}

/* MILLISECONDS, THREADS: each thread reads one table for that long. */
static void spin(void) { run_threads(numbers[1], read_for_a_while, make_table()); }

/* MILLISECONDS, MILLISECONDS: one table is read, and then another. */
static void two_phases(void) {
    read_at_random(make_minor_table(), TABLE_WORDS, numbers[0] / 1000.0);
    read_at_random(make_table(), TABLE_WORDS, numbers[1] / 1000.0);
}

/* MILLISECONDS, MAPPINGS: one thread reads a table while another maps, touches and unmaps. */
static void unmap_while_reading(void) {
    pthread_t reader;
    pthread_create(&reader, NULL, read_for_a_while, make_table());
    for (long i = 0; i < numbers[1]; i++) {
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(filled(page, 1), 4096);
    }
    pthread_join(reader, NULL);
}

SEPARATE static void churn(long pairs) {
    for (long i = 0; i < pairs; i++) {
        void *block = malloc(56);
        KEEP(block);
        free(block);
    }
}

/* PAIRS, MEBIBYTES: after a long log, one large block must still be had. */
static void large_block_late(void) {
    churn(numbers[0]);
    void *block = malloc(numbers[1] * MIB);
    KEEP(block);
    if (block == NULL) exit(7);
}

/* Each line of the input is a number of pairs to allocate, and is echoed once they are. At the end
 * of the input, it frees a small block that it has had all along and makes a table. */
static void churn_on_request(void) {
    void *old_block = make_reply();
    long pairs;
    while (scanf("%ld", &pairs) == 1) {
        churn(pairs);
        printf("%ld\n", pairs);
        fflush(stdout);
    }
    free(old_block);
    KEEP(make_table());
}

/* IS_MAPPED: a pool's memory is unmapped or freed with all its objects in it, and is used again. */
static void abandon_pool(void) {
    size_t bytes = TABLE_WORDS * 8;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *arena = numbers[0] ? mmap(NULL, bytes + 4096, PROT_WRITE, flags, -1, 0) : malloc(bytes);
    for (size_t offset = 0; offset < bytes; offset += 4096) {
        memprof_pool_alloc("abandoned", arena + offset, 4096);
    }
    if (numbers[0]) {
        munmap(arena, bytes + 4096);
    } else {
        free(arena);
    }
    read_at_random(make_table(), TABLE_WORDS, 0.1);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } loads[] = {
        {"prefork", prefork},
        {"fork-and-exec", fork_and_exec},
        {"thread-after-thread", thread_after_thread},
        {"brief-threads", brief_threads},
        {"spin", spin},
        {"two-phases", two_phases},
        {"unmap-while-reading", unmap_while_reading},
        {"large-block-late", large_block_late},
        {"churn-on-request", churn_on_request},
        {"abandon-pool", abandon_pool},
    };
    for (int i = 2; i < argc && i < 5; i++) numbers[i - 2] = atol(argv[i]);
    for (size_t i = 0; argc > 1 && i < sizeof loads / sizeof *loads; i++) {
        if (strcmp(argv[1], loads[i].name) != 0) continue;
        loads[i].run();
        return 0;
    }
    return 2;
}
