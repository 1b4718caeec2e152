/* One thread loads and unloads a library, found through RUNPATH, while another allocates under the
 * loader lock. */
#include "hazard.h"
#include <link.h>

static int visit(struct dl_phdr_info *info, size_t size, void *unused) {
    free(malloc(size + strlen(info->dlpi_name)));
    return unused != NULL;
}

static void *iterate(void *unused) {
    while (!stopping) {
        dl_iterate_phdr(visit, NULL);
        usleep(1);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    start(&thread, 1, iterate);
    for (int i = 0; i < rounds(1000); i++) {
        void *library = dlopen("libplugin.so", RTLD_NOW);
        void (*run)(void) = dlsym(library, "run");
        run();
        dlclose(library);
    }
    stop(&thread, 1);
    mark();
}
