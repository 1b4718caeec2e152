/* Allocates without end. After each call returns, it raises a count in the file `count`. */
#include "common.h"
#include <fcntl.h>

int main(void) {
    int file = open("count", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, 16) != 0) return 1;
    volatile long *shared = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (shared[1] = getpid();; shared[0]++) {
        void *block = malloc(777);
        KEEP(block);
        free(block);
    }
}
