/* Two libraries take turns at one address. */
#include "hazard.h"

int main(void) {
    void *addresses[2];
    for (int i = 0; i < 6; i++) {
        void *library = dlopen(i % 2 ? "libsecond_plugin.so" : "libplugin.so", RTLD_NOW);
        void (*run)(void) = dlsym(library, "run");
        addresses[i % 2] = run;
        run();
        dlclose(library);
    }
    printf("same address: %d\n", addresses[0] == addresses[1]);
    mark();
}
