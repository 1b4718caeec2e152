/* A thread that would use freed data if it outlived `main` by long, as Python's daemon threads do.
 *
 * It goes on only once the exiting thread sleeps, which that never does by itself. */
#include "hazard.h"

static int *volatile shared;
static volatile int has_ended;

static int is_main_thread_asleep(void) {
    char status[256] = "";
    int file = open("/proc/self/stat", O_RDONLY);
    ssize_t length = read(file, status, sizeof status - 1);
    close(file);
    return length > 0 && strstr(status, ") S ") != NULL;
}

static void *linger(void *unused) {
    while (!has_ended || !is_main_thread_asleep()) continue;
    *shared += 1;
    return unused;
}

int main(void) {
    mark();
    pthread_t thread;
    pthread_create(&thread, NULL, linger, NULL);
    usleep(20000);
    shared = NULL;
    has_ended = 1;
}
