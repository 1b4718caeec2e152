/* What the examples share: placing threads on two sockets, and keeping them busy for a while. */
#define _GNU_SOURCE
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SOCKETS 2

static inline int wants_fixed_form(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && strcmp(argv[1], "--fixed") != 0)) {
        fprintf(stderr, "usage: %s [--fixed]\n", argv[0]);
        exit(2);
    }
    return argc == 2;
}

static inline int is_on_node(int cpu, int node) {
    char path[64];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/node%d", cpu, node);
    return access(path, F_OK) == 0;
}

/* Moves the calling thread to the first or the second node. On one node, each half of the CPUs
 * stands for a socket. */
static inline void run_on_socket(int socket) {
    static cpu_set_t allowed;
    if (CPU_COUNT(&allowed) == 0) sched_getaffinity(0, sizeof allowed, &allowed);
    int has_nodes = access("/sys/devices/system/node/node1", F_OK) == 0;

    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    int position = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        int half = position * SOCKETS / CPU_COUNT(&allowed);
        position++;
        int is_on_socket = has_nodes ? is_on_node(cpu, socket) : half == socket;
        if (is_on_socket) CPU_SET(cpu, &chosen);
    }
    if (CPU_COUNT(&chosen) > 0) sched_setaffinity(0, sizeof chosen, &chosen);
}

/* Runs `work` on one thread for each socket, passing it the socket's number. */
static inline void on_each_socket(void *(*work)(void *)) {
    pthread_t threads[SOCKETS];
    for (intptr_t socket = 0; socket < SOCKETS; socket++)
        pthread_create(&threads[socket], NULL, work, (void *)socket);
    for (int socket = 0; socket < SOCKETS; socket++) pthread_join(threads[socket], NULL);
}

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Set the variable TIME_SCALE to make a program work for that many times as long. */
static inline double time_scale(void) {
    const char *text = getenv("TIME_SCALE");
    return text == NULL ? 1 : atof(text);
}

/* Repeats the statement that follows until this thread has run for so long. */
#define FOR_SECONDS(seconds) \
    for (double until_ = cpu_seconds() + (seconds) * time_scale(); cpu_seconds() < until_;)

/* A generator that is cheap and touches no memory, so that the time goes on the data. */
static inline size_t random_below(uint64_t *state, size_t limit) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 33) % limit;
}
