/* A C program loads C++ that has its own new, and C++ that fails to allocate; and a library frees
 * through its own binding of free. */
#include "hazard.h"

static void load_and_run(const char *library) {
    int (*run)(void) = dlsym(dlopen(library, RTLD_NOW), "run");
    printf("%d\n", run());
}

int main(void) {
    load_and_run("libown_new.so");
    load_and_run("liblate_cpp.so");
    void (*release)(void *) = dlsym(dlopen("libplugin.so", RTLD_NOW | RTLD_DEEPBIND), "release");
    for (int i = 0; i < 100; i++) release(malloc(40005));
    mark();
}
