/* A server of several processes, whose parent fills a segment of shared memory for its workers.
 *
 * Usage: sharing KIND USE SECONDS [pinned]
 *   KIND     anonymous, posix, system-v, memfd, file, or hugetlb (which needs reserved huge pages);
 *            or private, of which each worker copies the pages that it writes;
 *            or cached, which is the file `segment` as it is found
 *   USE      read: each worker reads all of it
 *            parts: each updates a part of its own
 *            counters: each counts in its own word of one cache line
 *   SECONDS  the CPU time of each worker
 *   pinned   keeps the parent and half the workers on one socket, and the rest on the other */
#include "common.h"
#include <assert.h>
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/wait.h>

enum { WORKERS = 4, BYTES = 32 * MIB, WORDS = BYTES / sizeof(long), PART_WORDS = WORDS / WORKERS };

static const char *kind;
/* This is a descriptor or a System V id, or -1 for memory that can only be inherited. */
static int handle = -1;

static int is_kind(const char *name) { return strcmp(kind, name) == 0; }

SEPARATE static void create_backing(void) {
    if (is_kind("system-v")) {
        handle = shmget(IPC_PRIVATE, BYTES, 0600);
        return;
    }
    if (is_kind("cached")) {
        handle = open("segment", O_RDWR);
        return;
    }
    if (is_kind("posix")) {
        char name[32];
        snprintf(name, sizeof name, "/sharing.%d", getpid());
        handle = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
        shm_unlink(name);
    } else if (is_kind("memfd")) {
        handle = memfd_create("sharing", 0);
    } else if (is_kind("file")) {
        handle = open("segment", O_RDWR | O_CREAT | O_TRUNC, 0600);
    } else {
        return;
    }
    int result = ftruncate(handle, BYTES);
    assert(result == 0);
}

SEPARATE static long *map_segment(void) {
    void *segment;
    if (is_kind("system-v")) {
        segment = shmat(handle, NULL, 0);
        shmctl(handle, IPC_RMID, NULL);
    } else {
        int flags = is_kind("private") ? MAP_PRIVATE : MAP_SHARED;
        if (handle < 0) flags |= MAP_ANONYMOUS;
        if (is_kind("hugetlb")) flags |= MAP_HUGETLB;
        segment = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, handle, 0);
    }
    assert(segment != MAP_FAILED);
    return segment;
}

/* Gives a worker a view of its own, at other addresses than everyone else's. */
SEPARATE static long *map_again(long *inherited, int worker) {
    if (handle < 0) return inherited;
    size_t gap_bytes = (size_t)(worker + 1) * BYTES;
    KEEP(mmap(NULL, gap_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return map_segment();
}

SEPARATE static void update_part(long *part, double seconds) {
    uint64_t seed = (uint64_t)part;
    FOR_SECONDS(seconds) {
        for (int i = 0; i < 50000; i++) part[random_below(&seed, PART_WORDS)]++;
    }
}

SEPARATE static void count(long *counter, double seconds) {
    FOR_SECONDS(seconds) {
        for (int i = 0; i < 50000; i++) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
    }
}

/* Reading a pipe ends once every process has closed the end for writing. */
static void wait_for_the_others(int ends[2]) {
    close(ends[1]);
    char nothing;
    KEEP(read(ends[0], &nothing, 1));
}

static void work(long *segment, const char *use, int worker, double seconds) {
    if (strcmp(use, "parts") == 0) {
        update_part(segment + worker * PART_WORDS, seconds);
    } else if (strcmp(use, "counters") == 0) {
        count(segment + worker, seconds);
    } else {
        read_at_random(segment, WORDS, seconds);
    }
}

int main(int argc, char **argv) {
    assert(argc >= 4);
    kind = argv[1];
    int is_pinned = argc > 4;

    if (is_pinned) run_on_socket(0);
    create_backing();
    long *segment = map_segment();
    if (!is_kind("cached")) filled(segment, BYTES);

    int ends[2];
    KEEP(pipe(ends));
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() != 0) continue;
        if (is_pinned) run_on_socket(worker * SOCKETS / WORKERS);
        long *view = map_again(segment, worker);
        // Otherwise page faults take most of its time in the guest, and the workers hardly overlap.
        madvise(view, BYTES, MADV_POPULATE_READ);
        wait_for_the_others(ends);
        work(view, argv[2], worker, atof(argv[3]));
        exit(0);
    }
    close(ends[1]);
    int status;
    while (wait(&status) > 0) assert(status == 0);
}
