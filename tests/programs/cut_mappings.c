/* Uses mappings that a plan cuts into pieces, and checks that the program cannot tell. */
#include "common.h"
#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { BYTES = 6 * MIB, READ_WRITE = PROT_READ | PROT_WRITE };

static int create(const char *name) {
    int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    int result = ftruncate(file, 2 * BYTES);
    assert(result == 0);
    return file;
}

static int has_a_policy(const char *address) {
    int mode = MPOL_DEFAULT;
    syscall(SYS_get_mempolicy, &mode, NULL, 0, address, MPOL_F_ADDR);
    return mode != MPOL_DEFAULT;
}

static void grow(char *mapping) {
    char *grown = mremap(mapping, BYTES, 2 * BYTES, MREMAP_MAYMOVE);
    assert(grown != MAP_FAILED);
    munmap(grown, 2 * BYTES);
}

static void fork_and_wait(void) {
    if (fork() == 0) _exit(0);
    wait(NULL);
}

static void use_a_private_file(void) {
    int file = create("private");
    char *mapping = mmap(NULL, BYTES, READ_WRITE, MAP_PRIVATE, file, 0);
    assert(has_a_policy(mapping + BYTES - 1));

    KEEP(write(file, "x", 1));
    assert(mapping[0] == 'x');
    grow(filled(mapping, BYTES));
}

static void use_a_named_range(void) {
    char *mapping = mmap(NULL, BYTES, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *range = mapping + MIB;
    memprof_name_range(range, 4 * MIB, "table");
    memprof_name_range(range + MIB, 64, "header");
    assert(has_a_policy(range));

    filled(mapping, BYTES);
    fork_and_wait();
    grow(mapping);
}

static void use_a_named_range_of_a_file(int protection) {
    int file = create("shared");
    const struct timespec long_ago[2] = {{1, 0}, {1, 0}};
    futimens(file, long_ago);
    char *mapping = mmap(NULL, BYTES, protection, MAP_SHARED, file, 0);
    memprof_name_range(mapping + MIB, 4 * MIB, "table");
    assert(has_a_policy(mapping + MIB));

    struct stat status;
    fstat(file, &status);
    assert(status.st_mtime == 1);
    grow(mapping);
}

int main(void) {
    use_a_private_file();
    use_a_named_range();
    use_a_named_range_of_a_file(READ_WRITE);
    use_a_named_range_of_a_file(PROT_READ);
}
