/* Loads and unloads 64 libraries with thread-locals, whose first use calls malloc, while threads
 * allocate. */
#include "hazard.h"
#include <sys/sendfile.h>

static void copy_unless_there(const char *source, const char *target) {
    int from = open(source, O_RDONLY);
    int to = open(target, O_WRONLY | O_CREAT | O_EXCL, 0700);
    if (to >= 0) {
        assert(sendfile(to, from, NULL, 1 << 20) > 0);
        assert(close(to) == 0);
    }
    close(from);
}

int main(void) {
    Dl_info original;
    assert(dladdr(dlsym(dlopen("libplugin.so", RTLD_NOW), "run"), &original));
    pthread_t threads[2];
    start(threads, 2, allocate_until_stopped);
    void *libraries[64];
    char name[32];
    for (int round = 0; round < rounds(3) - 1; round++) {
        for (int i = 0; i < 64; i++) {
            snprintf(name, sizeof name, "./copy%d.so", i);
            copy_unless_there(original.dli_fname, name);
            libraries[i] = dlopen(name, RTLD_NOW);
            void (*run)(void) = dlsym(libraries[i], "run");
            run();
        }
        for (int i = 0; i < 64; i++) dlclose(libraries[i]);
    }
    stop(threads, 2);
    mark();
}
