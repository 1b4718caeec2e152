/* Leaves its folder and, if it is root, its privileges; then forks, and allocates enough to make
 * the log grow. */
#include "hazard.h"

int main(void) {
    assert(chdir("/") == 0);
    if (getuid() == 0) assert(setuid(65534) == 0);
    pid_t child = fork();
    if (child != 0) return status_of(child);
    for (int i = 0; i < 4000000; i++) free(malloc(321));
    mark();
}
