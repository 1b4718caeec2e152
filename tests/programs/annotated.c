/* A pool of the program's own, described through memprof.h. */
#include "common.h"

SEPARATE static long *take(char *arena, size_t offset) {
    memprof_pool_alloc("sessions", arena + offset, MIB);
    return (long *)(arena + offset);
}

int main(void) {
    char *arena = filled(malloc(8 * MIB), 8 * MIB);
    memprof_name_range(arena + 4 * MIB, 2 * MIB,
                       "<img src=x onerror=alert(1)></script>\x1b[31m;index");
    memprof_name_range(arena + 6 * MIB, MIB, "=1+1");
    memprof_phase("serving");
    long *session = take(arena, MIB);
    read_at_random(session, MIB / 8, 0.2);
    memprof_pool_free(session);
    read_at_random(session, MIB / 8, 0.1);
    read_at_random((long *)(arena + 4 * MIB), MIB / 8, 0.2);
    puts("done");
}
