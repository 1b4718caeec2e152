/* Writes the file `ready`, and exits with the number of SIGRTMINs that it gets before a pause. They queue, and never merge. */
#include "common.h"
#include <signal.h>

int main(void) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGRTMIN), sigprocmask(SIG_BLOCK, &set, NULL);
    fclose(fopen("ready", "w"));
    int count = sigwaitinfo(&set, NULL) > 0;
    while (sigtimedwait(&set, NULL, &(struct timespec){0, 300000000}) > 0) count++;
    return count;
}
