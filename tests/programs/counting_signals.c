/* Writes the file `ready`, and exits with the number of SIGRTMINs that it gets before a pause. They
 * queue, and never merge. */
#include "common.h"
#include <signal.h>

int main(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    fclose(fopen("ready", "w"));

    if (sigwaitinfo(&set, NULL) < 0) return 0;
    int count = 1;
    struct timespec pause = {.tv_nsec = 300000000};
    while (sigtimedwait(&set, NULL, &pause) > 0) count++;
    return count;
}
