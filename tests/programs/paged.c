/* Makes objects of every kind in functions that a plan can name, and prints as JSON what the kernel
 * says of their pages: how large they are, and on which nodes. The argument picks a scenario. */
#include "common.h"
#include <assert.h>
#include <malloc.h>
#include <sys/prctl.h>

#define PAGE 4096
#define BYTES (16 * MIB)
#define MOST_NODES 4

static char table[BYTES];

static inline char *returned(void *block) {
    KEEP(block);
    return block;
}

SEPARATE static char *planned(size_t bytes) { return returned(malloc(bytes)); }
SEPARATE static char *planned_zeroed(size_t bytes) { return returned(calloc(bytes, 1)); }
SEPARATE static char *planned_mapping(size_t bytes, int flags) {
    flags |= MAP_PRIVATE | MAP_ANONYMOUS;
    return returned(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0));
}

/* It is filled as well, because the kernel drops the zero parts of a huge page that it splits. */
static char *populated(size_t bytes) { return filled(planned_mapping(bytes, MAP_POPULATE), bytes); }

/* Prints the advice and the huge pages of the mapping that holds `address`. */
static void print_mapping_at(char *address) {
    char line[512];
    int is_inside = 0;
    FILE *smaps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, smaps)) {
        uintptr_t start, end;
        long kib;
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2) {
            is_inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        } else if (is_inside && sscanf(line, "AnonHugePages: %ld", &kib) == 1) {
            printf("\"huge_mib\": %ld, ", kib / 1024);
        } else if (is_inside && strncmp(line, "VmFlags:", 8) == 0) {
            const char *advice = strstr(line, " hg") ? "huge" : strstr(line, " nh") ? "small" : "";
            printf("\"advice\": \"%s\", ", advice);
        }
    }
    fclose(smaps);
}

static void note(const char *name, char *start, size_t bytes) {
    long on_node[MOST_NODES] = {0};
    for (char *page = start; page < start + bytes; page += PAGE) {
        int node = -1;
        syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0);
        if (node >= 0 && node < MOST_NODES) on_node[node]++;
    }
    printf("\"%s\": {", name);
    print_mapping_at(start + bytes / 2);
    printf("\"nodes\": [%ld, %ld, %ld, %ld]},\n", on_node[0], on_node[1], on_node[2], on_node[3]);
}

/* From here on blocks come from the heap, whose pages exist already and are never given back. */
static void recycle_heap(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    free(filled(malloc(3 * BYTES), 3 * BYTES));
}

static void kinds(void) {
    note("variable", filled(table, BYTES), BYTES);
    note("mapping", filled(planned_mapping(BYTES, 0), BYTES), BYTES);
    note("populated", populated(BYTES), BYTES);
    note("bystander", filled(malloc(BYTES), BYTES), BYTES);

    char *block = filled(planned(BYTES), BYTES);
    note("block", block, BYTES);
    note("resized", filled(realloc(block, 2 * BYTES), 2 * BYTES), 2 * BYTES);

    recycle_heap();
    block = planned_zeroed(BYTES);
    assert(block[0] == 0 && memcmp(block, block + 1, BYTES - 1) == 0);
    note("recycled", block, BYTES);
    uintptr_t address = (uintptr_t)block;
    free(block);
    block = returned(malloc(BYTES));
    assert((uintptr_t)block == address);
    note("next_user", block, BYTES);
}

static void note_halves(const char *first, const char *second, char *block, size_t bytes) {
    note(first, block, bytes / 2);
    note(second, block + bytes / 2, bytes / 2);
}

/* Gives blocks whose halves are neither as large as a huge page nor aligned to one. */
static void halves(void) {
    note_halves("fresh_0", "fresh_1", filled(planned(3 * MIB), 3 * MIB), 3 * MIB);
    note_halves("mapped_0", "mapped_1", populated(6 * MIB), 6 * MIB);
    recycle_heap();
    note_halves("tiny_0", "tiny_1", planned(MIB / 2), MIB / 2);
    note_halves("recycled_0", "recycled_1", planned(5 * MIB), 5 * MIB);
}

/* Gives blocks of only a few huge pages, and one of many. */
static void few_huge_pages(void) {
    note("fresh", filled(planned(3 * MIB), 3 * MIB), 3 * MIB);
    note("mapped", filled(planned_mapping(2 * MIB, 0), 2 * MIB), 2 * MIB);
    note("populated", populated(6 * MIB), 6 * MIB);
    recycle_heap();
    note("tiny", planned(MIB), MIB);
    note("recycled", planned(5 * MIB), 5 * MIB);
    note("large", planned(2 * BYTES), 2 * BYTES);
}

/* Two sockets each touch every other 64 KiB of a block first. */
static void first_touch(void) {
    char *block = planned(BYTES);
    for (int socket = 0; socket < SOCKETS; socket++) {
        run_on_socket(socket);
        for (size_t i = socket * 16 * PAGE; i < BYTES; i += 32 * PAGE) filled(block + i, 16 * PAGE);
    }
    note("block", block, BYTES);
}

/* Each socket in turn has a block to itself, and then one of another size. */
static void scratch(void) {
    const char *names[] = {"first_0", "first_1", "again_0", "again_1", "last_0", "last_1"};
    char *blocks[SOCKETS];
    for (int round = 0; round < 3; round++) {
        size_t bytes = round == 2 ? BYTES / 2 : BYTES;
        for (int socket = 0; socket < SOCKETS; socket++) {
            run_on_socket(socket);
            blocks[socket] = filled(planned(bytes), bytes);
            note(names[SOCKETS * round + socket], blocks[socket], bytes);
        }
        /* The block that socket 0 will find first is socket 1's. */
        for (int socket = SOCKETS - 1; socket >= 0; socket--) {
            run_on_socket(socket);
            free(blocks[socket]);
        }
    }
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    /* This runs a command with huge pages turned off, as they are where the setting is `never`. */
    if (strcmp(argv[1], "without") == 0) {
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        return execvp(argv[2], argv + 2);
    }

    run_on_socket(0);
    puts("{");
    if (strcmp(argv[1], "kinds") == 0) kinds();
    if (strcmp(argv[1], "halves") == 0) halves();
    if (strcmp(argv[1], "few_huge_pages") == 0) few_huge_pages();
    if (strcmp(argv[1], "first_touch") == 0) first_touch();
    if (strcmp(argv[1], "scratch") == 0) scratch();
    puts("\"end\": null}");
}
