/* Takes a known number of page faults on each of several objects. */
#include "common.h"
#include <fcntl.h>

#define PAGE 4096ul

/* Inlined, so that each mapping is named for the caller. A negative `file` gives anonymous memory.
 */
static inline __attribute__((always_inline)) char *mapped(size_t pages, int file, int advice) {
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE;
    char *start = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, flags, file, 0);
    madvise(start, pages * PAGE, advice);
    return start;
}

SEPARATE static void touch(volatile char *start, size_t pages) {
    for (size_t page = 0; page < pages; page++) start[page * PAGE] = 1;
}

SEPARATE static void minor(void) {
    char *block = aligned_alloc(PAGE, 40000 * PAGE);
    madvise(block, 40000 * PAGE, MADV_NOHUGEPAGE);
    touch(block, 40000);
    KEEP(block);
}

SEPARATE static void in_system_call(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    char *buffer = mapped(3000, -1, MADV_NOHUGEPAGE);
    if (read(zeros, buffer, 3000 * PAGE) < 0) abort();
}

SEPARATE static void huge(void) {
    touch(mapped(16384, -1, MADV_HUGEPAGE), 16384);
    KEEP(0);
}

SEPARATE static void from_disk(void) {
    static char page[PAGE] = {1};
    int file = open("cold-file", O_RDWR | O_CREAT, 0600);
    for (int i = 0; i < 500; i++) {
        if (write(file, page, PAGE) < 0) abort();
    }
    fsync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    char *start = mapped(500, file, MADV_RANDOM);
    for (int i = 0; i < 500; i++) KEEP(start[i * PAGE] + 1);
}

int main(void) {
    // The few slow faults come first, so that a flood of others cannot crowd them out of a ring.
    from_disk();
    minor();
    in_system_call();
    huge();
}
