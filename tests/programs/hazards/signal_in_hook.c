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
    struct itimerval often = {.it_interval.tv_usec = 100, .it_value.tv_usec = 100};
    setitimer(ITIMER_REAL, &often, NULL);
    int wanted = rounds(3000);
    while (signals < wanted) free(malloc(64));
    struct itimerval never = {0};
    setitimer(ITIMER_REAL, &never, NULL);
    mark();
}
