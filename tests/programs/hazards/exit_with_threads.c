/* Returns from main while 16 threads allocate, and allocates in every kind of destructor. */
#include "hazard.h"

static pthread_key_t key;

static void at_thread_end(void *round) {
    free(malloc(10));
    pthread_setspecific(key, round);
}

static void *brief(void *unused) {
    pthread_setspecific(key, &key);
    pthread_exit(unused);
}

__attribute__((destructor)) static void at_process_end(void) { mark(); }

int main(void) {
    pthread_t threads[16];
    pthread_key_create(&key, at_thread_end);
    start(threads, 4, brief);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    start(threads, 16, allocate_until_stopped);
    return 5;
}
