/* Stands between a program and glibc's calls for affinity, as tools that pin threads do. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

int sched_setaffinity(pid_t task, size_t bytes, const cpu_set_t *cpus) {
    printf("task %d asks for %d CPUs\n", task, CPU_COUNT_S(bytes, cpus));
    return 0;
}

int pthread_setaffinity_np(pthread_t thread, size_t bytes, const cpu_set_t *cpus) {
    int is_self = pthread_equal(thread, pthread_self());
    printf("%s asks for %d CPUs\n", is_self ? "this thread" : "another", CPU_COUNT_S(bytes, cpus));
    return 0;
}
