// One thread that makes a table and uses it at random, in one of several ways.
//
// Usage: tables WAY MIB SECONDS [ARGUMENT]
//   plain         allocates, fills and uses it
//   bound NODE    does the same, after binding it to a node
//   eighth        uses only every eighth page of it
//   front         uses only its first quarter
//   file PATH     reads a mapping of a file instead
//   named         makes three tables at one site and names them hot, warm and cold
//   hugetlb BYTES maps so many bytes of reserved huge pages, prints their nodes, and ends
// It makes the file `ready`, with its pid, once the table is filled.
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <memprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

static size_t bytes;
static double seconds;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) static char *make_table(void) {
    char *table = aligned_alloc(PAGE, bytes);
    assert(table);
    return table;
}

__attribute__((noinline)) static char *map_file(const char *path) {
    char *table = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, open(path, O_RDONLY), 0);
    assert(table != MAP_FAILED);
    return table;
}

__attribute__((noinline)) static char *map_huge(size_t length) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB;
    char *table = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert(table != MAP_FAILED);
    return table;
}

__attribute__((noinline)) static char *fill(char *table) { return memset(table, 1, bytes); }

// Reads one of the first `pages` pages, `stride` pages apart, so many times.
__attribute__((noinline)) static void use(volatile char *table, size_t pages, size_t stride, int times) {
    static unsigned long random;
    unsigned long state = random;
    for (int step = 0; step < times; step++) {
        state = state * 6364136223846793005 + 1;
        state += table[(state >> 32) % pages * stride * PAGE + (state >> 20) % PAGE];
    }
    random = state;
}

static double announce(void) {
    FILE *file = fopen("ready.new", "w");
    fprintf(file, "%d", getpid());
    fclose(file);
    rename("ready.new", "ready");
    return now() + seconds;
}

static void use_until_the_end(char *table, size_t pages, size_t stride) {
    for (double end = announce(); now() < end;) use(table, pages, stride, 100000);
}

static void use_named_tables(void) {
    const char *names[] = {"hot", "warm", "cold"};
    char *tables[3];
    // A count that the compiler cannot see keeps this one call, and so one site.
    for (volatile int index = 0; index < 3; index++) {
        tables[index] = fill(make_table());
        memprof_name_range(tables[index], bytes, names[index]);
    }
    for (double end = announce(); now() < end;) {
        use(tables[0], bytes / PAGE, 1, 20000);
        use(tables[1], bytes / PAGE, 1, 10000);
    }
}

static void print_huge_pages(size_t length) {
    char *table = map_huge(length);
    for (char *page = table; page < table + length; page += HUGE_PAGE) {
        int node = *page = -1;
        syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0);
        printf("%d", node);
    }
}

int main(int count, char **arguments) {
    assert(count >= 4);
    const char *way = arguments[1];
    bytes = (size_t)atoi(arguments[2]) << 20;
    seconds = atof(arguments[3]);
    size_t pages = bytes / PAGE;

    if (strcmp(way, "bound") == 0) {
        char *table = make_table();
        unsigned long nodes = 1ul << atoi(arguments[4]);
        assert(syscall(SYS_mbind, table, bytes, MPOL_BIND, &nodes, 8 * sizeof nodes, 0) == 0);
        use_until_the_end(fill(table), pages, 1);
    } else if (strcmp(way, "eighth") == 0) {
        // The kernel counts a huge page as used as a whole.
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        use_until_the_end(fill(make_table()), pages / 8, 8);
    } else if (strcmp(way, "front") == 0) {
        use_until_the_end(fill(make_table()), pages / 4, 1);
    } else if (strcmp(way, "file") == 0) {
        use_until_the_end(map_file(arguments[4]), pages, 1);
    } else if (strcmp(way, "named") == 0) {
        use_named_tables();
    } else if (strcmp(way, "hugetlb") == 0) {
        print_huge_pages(atol(arguments[4]));
    } else {
        use_until_the_end(fill(make_table()), pages, 1);
    }
}
