/* Allocates below generated code with a junk frame pointer, and below unwind tables that lie. */
#include "hazard.h"

/* push rbp; mov rbp, 0x1008; call rdi; pop rbp; ret */
static const char code[] = "\x55\x48\xc7\xc5\x08\x10\x00\x00\xff\xd7\x5d\xc3";

void with_false_tables(void (*)(void));
__asm__(".text\n"
        "with_false_tables:\n"
        ".cfi_startproc\n"
        "push %rbp\n"
        "movabs $0x700000001008, %rbp\n"
        ".cfi_def_cfa %rbp, 16\n"
        "call *%rdi\n"
        "pop %rbp\n"
        "ret\n"
        ".cfi_endproc\n");

static void work(void) {
    free(malloc(100));
    spin();
}

int main(void) {
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void (*generated)(void (*)(void)) = memcpy(page, code, sizeof code);
    with_false_tables(work);
    generated(work);
    generated(mark);
}
