/* Ten thousand short-lived threads, after which the process must have grown no mappings. */
#include "hazard.h"

static void *work(void *unused) {
    free(malloc(123));
    return unused;
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    int character;
    while ((character = getc(maps)) != EOF) {
        if (character == '\n') lines++;
    }
    fclose(maps);
    return lines;
}

int main(void) {
    int before = 0;
    for (int i = 0; i < rounds(10000); i++) {
        pthread_t thread;
        start(&thread, 1, work);
        pthread_join(thread, NULL);
        if (i == 1) before = count_mappings();
    }
    printf("grew: %d\n", count_mappings() > before + 4);
    mark();
}
