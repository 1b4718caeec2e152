/* Does to its blocks and mappings what could trip up a plan that places all from `planned`. */
#include "hazard.h"
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#define MIB (1ul << 20)

void __libc_free(void *);

enum kind { BLOCK, MAPPING };

static void *planned(size_t bytes, enum kind kind) {
    void *start;
    if (kind == MAPPING) {
        start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    } else {
        start = malloc(bytes);
    }
    return memset(start, 1, bytes);
}

static int policy_at(void *address) {
    int mode;
    assert(syscall(SYS_get_mempolicy, &mode, NULL, 0, address, MPOL_F_ADDR) == 0);
    return mode;
}

static void *count_cpus(void *unused) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    assert(CPU_COUNT(&allowed) == 1);
    return unused;
}

int main(int argc, char **argv) {
    int is_planned = argc > 1 && argv[1][0];
    mallopt(M_MMAP_MAX, 0);

    /* A placed block is freed out of sight, and its memory is handed out again in two parts. */
    char *block = planned(4 * MIB, BLOCK);
    __libc_free(block);
    char *first = malloc(MIB);
    char *neighbour = memset(malloc(2 * MIB), 7, 2 * MIB);
    assert(first == block);
    free(first);
    for (size_t i = 0; i < 2 * MIB; i++) assert(neighbour[i] == 7);

    /* A placed block shrinks, and another grows. */
    block = realloc(planned(4 * MIB, BLOCK), 100);
    assert(policy_at(block + 8192) == MPOL_DEFAULT);
    block = planned(MIB, BLOCK);
    for (size_t bytes = MIB; bytes < 4 * MIB; bytes += 4096) block = realloc(block, bytes);
    assert(block[MIB - 1] == 1);
    assert((policy_at(block + 3 * MIB) != MPOL_DEFAULT) == is_planned);

    /* A placed mapping gets holes. */
    char *mapping = planned(8 * MIB, MAPPING);
    munmap(mapping, MIB);
    munmap(mapping + 4 * MIB, MIB);
    assert((policy_at(mapping + MIB) != MPOL_DEFAULT) == is_planned);
    assert((policy_at(mapping + 5 * MIB) != MPOL_DEFAULT) == is_planned);

    /* A policy that the program sets itself outlasts a fork and a move. */
    unsigned long first_node = 1;
    assert(syscall(SYS_mbind, mapping + MIB, 3 * MIB, MPOL_INTERLEAVE, &first_node, 64, 0) == 0);
    if (fork() == 0) _exit(0);
    wait(NULL);
    assert(policy_at(mremap(mapping + MIB, 3 * MIB, 9 * MIB, MREMAP_MAYMOVE)) == MPOL_INTERLEAVE);

    /* More placed mappings are alive than the library can keep track of. */
    for (int i = 0; i < rounds(40000); i++) {
        planned(4096, MAPPING);
        assert(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
               MAP_FAILED);
    }

    /* A thread that the program pins itself stays pinned. */
    pthread_t thread;
    pthread_attr_t attributes;
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
    pthread_create(&thread, &attributes, count_cpus, NULL);
    pthread_join(thread, NULL);
}
