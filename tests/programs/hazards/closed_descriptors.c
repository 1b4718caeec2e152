/* Closes every descriptor, opens a file in their place, and allocates enough to make the log grow.
 */
#include "hazard.h"
#include <sys/stat.h>

int main(void) {
    printf("first free descriptor: %d\n", dup(0));
    closefrom(3);
    int file = open("own.txt", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (int i = 0; i < 2000000; i++) free(malloc(i % 500));
    struct stat status;
    fstat(file, &status);
    printf("%d %d, %ld bytes\n", file, dup(0), (long)status.st_size);
    mark();
}
