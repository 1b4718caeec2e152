/* Allocates without end. It keeps its progress in the file `count`, where that outlives a kill. */
#include "common.h"
#include <fcntl.h>

struct progress {
    /* How many calls to malloc have returned. */
    long allocations;
    long pid;
};

int main(void) {
    int file = open("count", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(struct progress)) != 0) return 1;
    volatile struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    progress->pid = getpid();
    for (;;) {
        void *block = malloc(777);
        KEEP(block);
        free(block);
        progress->allocations++;
    }
}
