/* A C program loads C++ that has its own new, and C++ that fails to allocate; and a library frees through its own binding of free. */
#include "hazard.h"

int main(void) {
    printf("%d\n", ((int (*)(void))dlsym(dlopen("libown_new.so", RTLD_NOW), "run"))());
    printf("%d\n", ((int (*)(void))dlsym(dlopen("liblate_cpp.so", RTLD_NOW), "run"))());
    void (*release)(void *) = dlsym(dlopen("libplugin.so", RTLD_NOW | RTLD_DEEPBIND), "release");
    for (int i = 0; i < 100; i++) release(malloc(40005));
    mark();
}
