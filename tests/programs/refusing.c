/* Runs a command with one system call refused, as a container's seccomp filter does.
 * Usage: refusing perf_event_open|move_pages|mbind|flock ERRNO COMMAND... */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static int number_of(const char *call) {
    if (strcmp(call, "move_pages") == 0) return SYS_move_pages;
    if (strcmp(call, "mbind") == 0) return SYS_mbind;
    if (strcmp(call, "flock") == 0) return SYS_flock;
    return SYS_perf_event_open;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of(argv[1]), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(argv[2])),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return 1;
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) return 1;
    return execvp(argv[3], argv + 3);
}
