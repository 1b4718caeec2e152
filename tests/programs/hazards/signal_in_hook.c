/* A fast timer interrupts the hooks, and its handler maps memory. */
#include "hazard.h"
#include <sys/time.h>

static volatile int signals;

static void map_memory(int signal) {
    munmap(mmap(NULL, 4096 * signal, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096 * signal);
    signals++;
}

int main(void) {
    signal(SIGALRM, map_memory);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int wanted = rounds(3000); signals < wanted;) free(malloc(64));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    mark();
}
