/* Makes three calls that glibc's debugging malloc logs, in the file that MALLOC_TRACE names. */
#include "common.h"
#include <mcheck.h>

int main(void) {
    mtrace();
    void *block = filled(calloc(1, 5003), 5003);
    KEEP(malloc(7001));
    free(block);
    muntrace();
}
