/* Each hazard prints the same with and without the profiler, and allocates one block of MARK bytes.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MARK 54321

/* The hazards are also built for old versions of glibc, which lack these. */
#if !__GLIBC_PREREQ(2, 34)
#define _Fork fork
static inline void closefrom(int first) {
    for (int descriptor = first; descriptor < 1024; descriptor++) close(descriptor);
}
#endif
#if !__GLIBC_PREREQ(2, 26)
static inline void *reallocarray(void *block, size_t count, size_t size) {
    size_t bytes;
    return realloc(block, __builtin_mul_overflow(count, size, &bytes) ? (size_t)-1 : bytes);
}
#endif

static volatile int stopping __attribute__((unused));

static inline void mark(void) { free(malloc(MARK)); }

/* The racy hazards are run many times over, and then each run is shorter. */
static inline int rounds(int usual) { return getenv("HAZARD_BRIEF") ? usual / 100 + 2 : usual; }

static inline void *allocate_until_stopped(void *unused) {
    for (size_t size = 1; !stopping; size = size % 3000 + 37) free(malloc(size));
    return unused;
}

static inline void start(pthread_t *threads, int count, void *(*work)(void *)) {
    for (int i = 0; i < count; i++) assert(pthread_create(&threads[i], NULL, work, NULL) == 0);
}

static inline void stop(pthread_t *threads, int count) {
    stopping = 1;
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* Runs for long enough to be sampled several times. */
static inline void spin(void) {
    struct timespec from, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do {
        for (volatile int i = 0; i < 100000; i = i + 1) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - from.tv_sec) * 1000000000 + now.tv_nsec - from.tv_nsec < 40000000);
}

static inline int status_of(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child);
    return status;
}
