/* Loads a library, and calls its `explore`.
 *
 * Usage: plugin_host LIBRARY plain|deep|namespace */
#include "common.h"
#include <assert.h>
#include <dlfcn.h>

int main(int argc, char **argv) {
    assert(argc == 3);
    int flags = RTLD_NOW | (strcmp(argv[2], "deep") == 0 ? RTLD_DEEPBIND : 0);
    int is_apart = strcmp(argv[2], "namespace") == 0;
    void *library = is_apart ? dlmopen(LM_ID_NEWLM, argv[1], flags) : dlopen(argv[1], flags);
    assert(library != NULL);

    int (*explore)(void) = dlsym(library, "explore");
    int status = explore();
    KEEP(status);
    return status;
}
