/* Allocates, and is sampled, on the smallest thread stack with most of it in use. */
#include "hazard.h"

static void *work(void *unused) {
    void *low;
    size_t size;
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &low, &size);
    spin();
    /* This takes all but 3.5 KiB of what is left. */
    volatile char used[(char *)&low - (char *)low - 3584];
    used[0] = 0;
    mark();
    spin();
    return used[0] + (char *)unused;
}

int main(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    free(malloc(1));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    assert(pthread_create(&thread, &attributes, work, NULL) == 0);
    pthread_join(thread, NULL);
}
