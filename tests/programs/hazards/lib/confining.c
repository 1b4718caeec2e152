/* Installs a seccomp filter on the system calls that libmemprof.so makes, and on no others.
 * CONFINED_TO lists the numbers of those that it may make. Any other kills the process, or fails
 * with the errno in CONFINED_ERRNO. */
#define _GNU_SOURCE
#include <assert.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define INSTRUCTION offsetof(struct seccomp_data, instruction_pointer)

static uint64_t code_start;
static uint64_t code_end;

static int find_code(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int i = 0; i < module->dlpi_phnum && strstr(module->dlpi_name, "libmemprof"); i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        code_start = module->dlpi_addr + segment->p_vaddr;
        code_end = code_start + segment->p_memsz;
    }
    return 0;
}

__attribute__((constructor)) static void confine(void) {
    dl_iterate_phdr(find_code, NULL);
    assert(code_start != 0);

    /* The filter's words have 32 bits, so this goes by the distance between the low halves. A call
     * from elsewhere that is a multiple of 4 GiB away is too unlikely to matter. */
    struct sock_filter rules[1024] = {
        LOAD(INSTRUCTION),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, (uint32_t)code_start),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, code_end - code_start, 0, 1),
        RETURN(SECCOMP_RET_ALLOW),
        LOAD(offsetof(struct seccomp_data, nr)),
    };
    unsigned short count = 5;
    for (char *list = getenv("CONFINED_TO"); *list != '\0';) {
        uint32_t number = strtoul(list, &list, 10);
        rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        rules[count++] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
    }
    const char *error = getenv("CONFINED_ERRNO");
    uint32_t refusal = error ? SECCOMP_RET_ERRNO | atoi(error) : SECCOMP_RET_KILL_PROCESS;
    rules[count++] = (struct sock_filter)RETURN(refusal);

    struct sock_fprog filter = {count, rules};
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}
