/* Everything that runs between a fork and an exec, and an exec with a timer about to fire. */
#include "hazard.h"
#include <spawn.h>

int main(int argc, char **argv) {
    /* This is the program that the last line executes. */
    if (argc > 1) {
        spin();
        mark();
        return 9;
    }

    pid_t child;
    int by_system = system("exit 3");
    posix_spawnp(&child, "sh", NULL, NULL, (char *[]){"sh", "-c", "exit 4", NULL}, environ);
    int by_spawn = status_of(child);
    child = vfork();
    if (child == 0) {
        execl("/no/such/program", "program", NULL);
        _exit(errno);
    }
    printf("%x %x %x\n", by_system, by_spawn, status_of(child));
    fflush(stdout);
    spin();
    execlp("sh", "sh", "-c", "exec \"$0\" $1 $2 $3 $4 $5", argv[0], "more", "arguments", "than",
           "there are", "registers", NULL);
}
