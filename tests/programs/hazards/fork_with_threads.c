/* Forks, in each of three ways, while other threads may hold any lock. */
#include "hazard.h"
#include <sys/syscall.h>

int main(void) {
    pthread_t threads[8];
    start(threads, 8, allocate_until_stopped);
    for (int i = 0; i < rounds(2000); i++) {
        pid_t child = i % 10 == 1 ? _Fork() : i % 10 == 2 ? syscall(SYS_fork) : fork();
        if (child == 0) {
            /* Only fork makes malloc safe in the child. */
            if (i % 10 == 1 || i % 10 == 2) munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
            else free(malloc(100));
            _exit(7);
        }
        if (i >= 50) wait(NULL);
    }
    stop(threads, 8);
    for (int status; wait(&status) > 0;) assert(status == 7 << 8);
    mark();
}
