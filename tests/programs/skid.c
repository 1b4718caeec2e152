/* Prints what a sample would hold at two moments of known calls, and where its own code lies.
 * Each line is a name and then numbers in hexadecimal. */
#include "common.h"

#define STACK_WORDS 64

/* Prints the registers, and then the stack above them. */
SEPARATE void print_moment(uint64_t ip, const uint64_t *sp, const char *name) {
    printf("%s %lx %lx", name, ip, (uint64_t)sp);
    for (int i = 0; i < STACK_WORDS; i++) printf(" %lx", sp[i]);
    puts("");
}

/* Its frame is of another size than its caller's. */
SEPARATE static void interrupted(void) {
    char room[200] = {0};
    KEEP(room);
    uint64_t ip, *sp;
    __asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1" : "=r"(ip), "=r"(sp));
    print_moment(ip, sp, "interrupt");
    printf("sampled %lx\n", (uint64_t)__builtin_return_address(0));
    KEEP(room);
}

SEPARATE static void sampled(void) {
    interrupted();
    KEEP(0);
}

SEPARATE static void returned(void) { KEEP(0); }

/* Prints the address of its first instruction, a store, with the registers that this leaves. */
void pushing(const char *name);
__asm__(".pushsection .text\n"
        ".type pushing, @function\n"
        "pushing: .cfi_startproc\n"
        "    push %rbx\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    mov %rdi, %rdx\n"
        "    lea pushing(%rip), %rdi\n"
        "    mov %rsp, %rsi\n"
        "    call print_moment\n"
        "    pop %rbx\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size pushing, . - pushing\n"
        ".popsection");

SEPARATE static void caller(void) {
    sampled();
    returned();
    pushing("push");
    KEEP(0);
}

int main(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    uint64_t start, end, offset;
    while (fscanf(maps, "%lx-%lx %*s %lx%*[^\n]", &start, &end, &offset) == 3) {
        if (start <= (uint64_t)main && (uint64_t)main < end) {
            printf("code %lx %lx %lx\n", start, end - start, offset);
        }
    }
    printf("returned %lx\n", (uint64_t)returned);
    caller();
    KEEP(0);
}
