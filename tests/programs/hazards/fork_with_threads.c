/* Forks, in each of three ways, while other threads may hold any lock. */
#include "hazard.h"
#include <sys/syscall.h>

#define CHILD_STATUS 7
#define MOST_CHILDREN 50

static void fork_and_allocate(void) {
    if (fork() != 0) return;
    free(malloc(100));
    _exit(CHILD_STATUS);
}

/* Only fork makes malloc safe in the child, so the children of the other two ways map memory. */
static void map_if_child(pid_t forked) {
    if (forked != 0) return;
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    _exit(CHILD_STATUS);
}

int main(void) {
    pthread_t threads[8];
    start(threads, 8, allocate_until_stopped);
    for (int i = 0; i < rounds(1000); i++) {
        if (i % 10 == 1) {
            map_if_child(_Fork());
        } else if (i % 10 == 2) {
            map_if_child(syscall(SYS_fork));
        } else {
            fork_and_allocate();
        }
        if (i >= MOST_CHILDREN) wait(NULL);
    }
    stop(threads, 8);

    int status;
    while (wait(&status) > 0) assert(status == W_EXITCODE(CHILD_STATUS, 0));
    mark();
}
