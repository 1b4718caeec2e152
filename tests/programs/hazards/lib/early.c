/* Its constructor runs before the profiler's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

void *early_block;
int had_error;

__attribute__((constructor)) static void early(void) {
    had_error = !dlsym(RTLD_DEFAULT, "no_such_symbol");
    early_block = calloc(1, 40003);
    had_error &= dlerror() != NULL;
}
