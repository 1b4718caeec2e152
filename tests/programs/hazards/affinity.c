/* Sets its affinity by both of glibc's calls, once rightly and once to no CPU at all. */
#include "hazard.h"

int main(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int round = 0; round < 2; round++) {
        errno = 0;
        int result = sched_setaffinity(0, sizeof cpus, &cpus);
        printf("%d, errno %d\n", result, errno);
        printf("%d\n", pthread_setaffinity_np(pthread_self(), sizeof cpus, &cpus));
        CPU_SET(sched_getcpu(), &cpus);
    }
    mark();
}
