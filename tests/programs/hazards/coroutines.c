/* Allocates on a 16 KiB coroutine stack between guard pages. */
#include "hazard.h"
#include <ucontext.h>

static void coroutine(void) {
    mark();
    spin();
}

int main(void) {
    char *pages = mmap(NULL, 6 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 4096, 4 * 4096, PROT_READ | PROT_WRITE);
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = pages + 4096, .ss_size = 4 * 4096};
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);
}
