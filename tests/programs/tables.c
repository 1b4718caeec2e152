/* One thread that makes a table and reads it at random, in one of several ways.
 *
 * Usage: tables WAY MIB SECONDS [ARGUMENT]
 *   plain           allocates, fills and reads it
 *   bound NODE      does the same, after binding it to a node
 *   handed          fills it on the first socket, and reads it on the second
 *   recycled        makes it on the second socket, from pages that a freed block got on the first
 *   dragged         has the kernel's balancer take it to the second socket, and reads it on the first
 *   eighth          reads only every eighth page of it
 *   front           reads only its first quarter
 *   file PATH       reads a mapping of a file instead
 *   named           makes three tables at one site, and names them hot, warm and cold
 *   hugetlb BYTES   maps so many bytes of reserved huge pages, prints the node of each, and ends
 *
 * It makes the file `ready` once the table is filled. */
#include "common.h"
#include <assert.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>

enum { PAGE = 4096, HUGE_PAGE = 2 * MIB };

static size_t bytes;
static double seconds;

SEPARATE static char *make_table(void) {
    char *table = aligned_alloc(PAGE, bytes);
    assert(table);
    return table;
}

SEPARATE static char *map_file(const char *path) {
    int file = open(path, O_RDONLY);
    char *table = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
    assert(table != MAP_FAILED);
    return table;
}

SEPARATE static char *map_huge(size_t length) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB;
    char *table = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert(table != MAP_FAILED);
    return table;
}

SEPARATE static char *make_bound_table(int node) {
    char *table = make_table();
    unsigned long mask = 1ul << node;
    long result = syscall(SYS_mbind, table, bytes, MPOL_BIND, &mask, 8 * sizeof mask, 0);
    assert(result == 0);
    return table;
}

/* Reads so many bytes, each from one of `pages` pages that lie `stride` pages apart. */
SEPARATE static void read_pages(const char *table, size_t pages, size_t stride, int reads) {
    static uint64_t lasting_seed;
    uint64_t seed = lasting_seed;
    for (int i = 0; i < reads; i++) {
        size_t page = random_below(&seed, pages) * stride;
        // Each read waits for the one before it, so that the time goes on the table.
        seed += table[page * PAGE + random_below(&seed, PAGE)];
    }
    lasting_seed = seed;
}

static void say_ready(void) { close(creat("ready", 0644)); }

static void read_until_the_end(const char *table, size_t pages, size_t stride) {
    say_ready();
    FOR_SECONDS(seconds) read_pages(table, pages, stride, 50000);
}

static void read_named_tables(void) {
    const char *names[] = {"hot", "warm", "cold"};
    char *tables[3];
    // A count that the compiler cannot see keeps this one call, and so one site.
    for (volatile int index = 0; index < 3; index++) {
        tables[index] = filled(make_table(), bytes);
        memprof_name_range(tables[index], bytes, names[index]);
    }
    say_ready();
    FOR_SECONDS(seconds) {
        read_pages(tables[0], bytes / PAGE, 1, 20000);
        read_pages(tables[1], bytes / PAGE, 1, 10000);
    }
}

static int node_of(const char *address) {
    int node = -1;
    syscall(SYS_get_mempolicy, &node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR);
    return node;
}

static char *make_handed_table(void) {
    run_on_socket(0);
    char *table = filled(make_table(), bytes);
    run_on_socket(1);
    return table;
}

SEPARATE static char *make_recycled_table(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    free(make_handed_table());
    return filled(malloc(bytes), bytes);
}

static char *make_dragged_table(void) {
    char *table = make_handed_table();
    // The balancer works in the thread's time, and the table is to get few samples meanwhile.
    for (int pages_left = 1; pages_left > 0;) {
        FOR_SECONDS(0.2) {}
        pages_left = 0;
        for (size_t offset = 0; offset < bytes; offset += PAGE)
            (void)*(volatile char *)&table[offset];
        for (size_t offset = HUGE_PAGE; offset < bytes; offset += HUGE_PAGE)
            pages_left += node_of(table + offset) == 0;
    }
    // With any policy of its own, a process is spared the balancer.
    syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
    run_on_socket(0);
    return table;
}

static void print_nodes_of_huge_pages(size_t length) {
    char *table = filled(map_huge(length), length);
    for (size_t offset = 0; offset < length; offset += HUGE_PAGE)
        printf("%d", node_of(table + offset));
}

int main(int argc, char **argv) {
    assert(argc >= 4);
    const char *way = argv[1];
    bytes = atol(argv[2]) * MIB;
    seconds = atof(argv[3]);
    const char *argument = argv[4];
    size_t pages = bytes / PAGE;

    if (strcmp(way, "bound") == 0) {
        read_until_the_end(filled(make_bound_table(atoi(argument)), bytes), pages, 1);
    } else if (strcmp(way, "handed") == 0) {
        read_until_the_end(make_handed_table(), pages, 1);
    } else if (strcmp(way, "recycled") == 0) {
        read_until_the_end(make_recycled_table(), pages, 1);
    } else if (strcmp(way, "dragged") == 0) {
        read_until_the_end(make_dragged_table(), pages, 1);
    } else if (strcmp(way, "eighth") == 0) {
        // The kernel counts a huge page as used as a whole.
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        read_until_the_end(filled(make_table(), bytes), pages / 8, 8);
    } else if (strcmp(way, "front") == 0) {
        read_until_the_end(filled(make_table(), bytes), pages / 4, 1);
    } else if (strcmp(way, "file") == 0) {
        read_until_the_end(map_file(argument), pages, 1);
    } else if (strcmp(way, "named") == 0) {
        read_named_tables();
    } else if (strcmp(way, "hugetlb") == 0) {
        print_nodes_of_huge_pages(atol(argument));
    } else {
        read_until_the_end(filled(make_table(), bytes), pages, 1);
    }
}
