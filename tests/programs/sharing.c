// A server of several processes, whose parent fills a segment of shared memory for its workers.
//
// Usage: sharing KIND USE SECONDS [pinned]
//   KIND    anonymous, posix, system-v, memfd, file, or hugetlb (which needs reserved huge pages)
//   USE     read: each worker reads all of it
//           parts: each updates a part of its own
//           counters: each counts in its own word of one cache line
//   pinned  keeps the first half of the workers on the first CPU, and the others on the last
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, BYTES = 32 << 20, WORDS = BYTES / sizeof(long) };

static const char *kind;
static int handle = -1;

static int is_kind(const char *name) { return strcmp(kind, name) == 0; }

__attribute__((noinline)) static void create_backing(void) {
    if (is_kind("system-v")) {
        handle = shmget(IPC_PRIVATE, BYTES, 0600);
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
    assert(ftruncate(handle, BYTES) == 0);
}

__attribute__((noinline)) static long *map_segment(void) {
    void *segment;
    if (is_kind("system-v")) {
        segment = shmat(handle, NULL, 0);
        shmctl(handle, IPC_RMID, NULL);
    } else {
        int flags = handle >= 0 ? 0 : MAP_ANONYMOUS | (is_kind("hugetlb") ? MAP_HUGETLB : 0);
        segment = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | flags, handle, 0);
    }
    assert(segment != MAP_FAILED);
    return segment;
}

// Each worker gets a view of its own, at other addresses than everyone else's.
__attribute__((noinline)) static long *map_again(long *inherited, int worker) {
    if (handle < 0) return inherited;
    size_t gap = (size_t)(worker + 1) * BYTES;
    assert(mmap(NULL, gap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    return map_segment();
}

static void pin(int worker) {
    cpu_set_t allowed, chosen;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int cpu = worker < WORKERS / 2 ? 0 : CPU_SETSIZE - 1;
    while (!CPU_ISSET(cpu, &allowed)) cpu += worker < WORKERS / 2 ? 1 : -1;
    CPU_ZERO(&chosen);
    CPU_SET(cpu, &chosen);
    sched_setaffinity(0, sizeof chosen, &chosen);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void work(volatile long *segment, const char *use, int worker, double end) {
    int reads = strcmp(use, "read") == 0, counts = strcmp(use, "counters") == 0;
    unsigned long random = worker;
    while (now() < end) {
        for (int step = 0; step < 100000; step++) {
            random = random * 6364136223846793005 + 1;
            size_t word = (random >> 32) % WORDS;
            if (reads) {
                (void)segment[word];
            } else if (counts) {
                __atomic_fetch_add(&segment[worker], 1, __ATOMIC_RELAXED);
            } else {
                segment[WORDS / WORKERS * worker + word / WORKERS]++;
            }
        }
    }
}

__attribute__((noinline)) static void fill(long *segment) { memset(segment, 1, BYTES); }

int main(int count, char **arguments) {
    assert(count >= 4);
    kind = arguments[1];
    cpu_set_t everywhere;
    sched_getaffinity(0, sizeof everywhere, &everywhere);

    create_backing();
    long *segment = map_segment();
    // All of it is to lie on one node, wherever the scheduler would have taken the parent meanwhile.
    if (count > 4) pin(0);
    fill(segment);
    sched_setaffinity(0, sizeof everywhere, &everywhere);

    double end = now() + atof(arguments[3]);
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0) {
            if (count > 4) pin(worker);
            work(map_again(segment, worker), arguments[2], worker, end);
            exit(0);
        }
    }
    int status;
    while (wait(&status) > 0) assert(status == 0);
}
