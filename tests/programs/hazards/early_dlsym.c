/* An earlier constructor has called dlsym, dlerror and calloc. */
#include "hazard.h"

extern void *early_block;
extern int had_error;

int main(void) {
    int first_errno = errno;
    printf("%d %d %s\n", first_errno, had_error, dlerror() ? "an error is left over" : "no error");
    free(realloc(early_block, 100000));
    mark();
}
