/* Allocates, fills and frees large blocks in a loop, in the way that the argument names. It aborts
 * if a block is wrong. Otherwise it prints a checksum, its page faults and its peak memory as JSON.
 * Every block that a plan should retain comes from a function whose name starts with `scratch`. */
#include "common.h"
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define STEPS 24
#define PAGE 4096
/* glibc gives a block of this size back to the kernel at every free. */
#define BYTES (40 * MIB)

void __libc_free(void *);

static atomic_ulong checksum;

/* Keeps a call from becoming a jump, which would take its caller off the stack. */
static inline char *returned(void *block) {
    KEEP(block);
    return block;
}

SEPARATE static char *scratch(size_t bytes) { return returned(malloc(bytes)); }
SEPARATE static char *scratch_too(size_t bytes) { return returned(malloc(bytes)); }
SEPARATE static char *scratch_zeroed(size_t bytes) { return returned(calloc(bytes, 1)); }
SEPARATE static char *scratch_resized(char *old, size_t bytes) {
    return returned(realloc(old, bytes));
}
SEPARATE static char *scratch_mapped(size_t bytes) {
    return returned(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}
SEPARATE static char *scratch_aligned(size_t alignment, size_t bytes, int step) {
    void *block = NULL;
    if (step % 3 == 0) return returned(aligned_alloc(alignment, bytes));
    if (step % 3 == 1) return returned(memalign(alignment, bytes));
    int error = posix_memalign(&block, alignment, bytes);
    return error ? NULL : block;
}

/* Writes to every page of a block, and to its last byte. */
SEPARATE static char *stamped(char *block, size_t bytes, char stamp) {
    assert(block != NULL && block != MAP_FAILED);
    for (size_t i = 0; i < bytes; i += PAGE) block[i] = stamp;
    block[bytes - 1] = stamp;
    return block;
}

SEPARATE static void check(const char *block, size_t bytes, char stamp) {
    for (size_t i = 0; i < bytes; i += PAGE) assert(block[i] == stamp);
    assert(block[bytes - 1] == stamp);
    checksum += bytes * stamp;
}

static void use_and_free(char *block, size_t bytes, char stamp) {
    check(stamped(block, bytes, stamp), bytes, stamp);
    free(block);
}

static void same_size(void) {
    for (int step = 0; step < STEPS; step++) use_and_free(scratch(BYTES), BYTES, step);
}

static void *same_size_in_thread(void *unused) {
    same_size();
    return unused;
}

static void run_threads(int count, void *(*work)(void *)) {
    pthread_t threads[count];
    for (intptr_t i = 0; i < count; i++) {
        assert(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void other_thread(void) { run_threads(1, same_size_in_thread); }

static void varying(void) {
    uint64_t seed = 1;
    for (int step = 0; step < STEPS; step++) {
        size_t bytes = 33 * MIB + random_below(&seed, 40 * MIB);
        use_and_free(scratch(bytes), bytes, step);
    }
}

static void growing(void) {
    for (int step = 0; step < STEPS; step++) {
        use_and_free(scratch(BYTES + step * MIB), BYTES + step * MIB, step);
    }
}

static void several(void) {
    for (int step = 0; step < STEPS; step++) {
        char *first = stamped(scratch(BYTES), BYTES, 1);
        char *second = stamped(scratch(BYTES + MIB), BYTES + MIB, 2);
        use_and_free(scratch_too(BYTES), BYTES, 3);
        check(first, BYTES, 1);
        check(second, BYTES + MIB, 2);
        free(first);
        free(second);
    }
}

static void zeroed(void) {
    for (int step = 0; step < STEPS; step++) {
        size_t bytes = BYTES + step % 3 * 1001;
        char *block = scratch_zeroed(bytes);
        assert(block[0] == 0 && memcmp(block, block + 1, bytes - 1) == 0);
        /* Some pages have nothing but one byte in their middle. */
        memset(block, 1, bytes / 2);
        for (size_t i = bytes / 2 + step; i < bytes; i += PAGE) block[i] = 1;
        block[bytes - 1] = 1;
        KEEP(block);
        free(block);
    }
}

/* Touches one page of a large block, whose others must never take any memory. */
static void sparse(void) {
    for (int step = 0; step < 4; step++) use_and_free(scratch_zeroed(8 * BYTES), PAGE, 1);
}

static void aligned(void) {
    for (int step = 0; step < STEPS; step++) {
        size_t alignment = step % 2 ? 64 : 2 * MIB;
        char *block = scratch_aligned(alignment, BYTES, step);
        assert((uintptr_t)block % alignment == 0);
        use_and_free(block, BYTES, step);
    }
    assert(scratch_aligned(4, BYTES, 2) == NULL);
    assert(scratch_aligned(24, BYTES, 2) == NULL);
}

/* Doubles a block from next to nothing, and then cuts a little off. */
static void resized(void) {
    for (int step = 0; step < STEPS; step++) {
        size_t bytes = BYTES / 1024;
        char *block = stamped(scratch_resized(NULL, bytes), bytes, step);
        for (; bytes < BYTES; bytes *= 2) {
            block = scratch_resized(block, 2 * bytes);
            check(block, bytes, step);
            stamped(block, 2 * bytes, step);
        }
        assert(scratch_resized(block, SIZE_MAX / 2) == NULL);
        block = scratch_resized(block, BYTES - MIB + 1);
        check(block, BYTES - MIB + 1, step);
        free(block);
    }
}

static void mapped(void) {
    for (int step = 0; step < 3; step++) munmap(stamped(scratch_mapped(BYTES), BYTES, 1), BYTES);
}

/* Each block needs a higher alignment than the last. Then come small ones that live on. */
static void never_fitting(void) {
    for (int step = 0; step < 16; step++) {
        use_and_free(scratch_aligned(16ul << step, BYTES, 0), BYTES, step);
    }
    for (int step = 0; step < 8; step++) {
        use_and_free(scratch(BYTES), BYTES, step);
        stamped(scratch(BYTES / 7), PAGE, step);
    }
}

static size_t address_space(void) {
    size_t pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    assert(fscanf(statm, "%zu", &pages) == 1);
    fclose(statm);
    return pages * PAGE;
}

static void *do_nothing(void *unused) { return unused; }

/* Has room for one block and a half, and asks for the room of a freed one in every other way. */
static void limited(void) {
    rlim_t most = address_space() + BYTES * 3 / 2;
    assert(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);

    use_and_free(scratch(BYTES), BYTES, 1);
    use_and_free(malloc(BYTES), BYTES, 2);

    use_and_free(scratch(BYTES), BYTES, 1);
    use_and_free(realloc(returned(malloc(1)), BYTES), BYTES, 3);

    use_and_free(scratch(BYTES), BYTES, 1);
    munmap(stamped(scratch_mapped(BYTES), BYTES, 4), BYTES);

    use_and_free(scratch(BYTES), BYTES, 1);
    char *quarter = scratch(BYTES / 4);
    use_and_free(malloc(BYTES), BYTES, 5);
    free(quarter);

    use_and_free(scratch(BYTES), BYTES, 1);
    pthread_t thread;
    pthread_attr_t large_stack;
    pthread_attr_init(&large_stack);
    pthread_attr_setstacksize(&large_stack, BYTES + MIB);
    assert(pthread_create(&thread, &large_stack, do_nothing, NULL) == 0);
    pthread_join(thread, NULL);

    use_and_free(scratch(BYTES), BYTES, 1);
    for (size_t bytes = 0; bytes < BYTES; bytes += 100) assert(returned(malloc(100)));
}

/* A block is freed out of sight, and a smaller one takes its address. */
static void freed_unseen(void) {
    mallopt(M_MMAP_MAX, 0);
    char *block = scratch(4 * MIB);
    __libc_free(block);
    char *smaller = returned(malloc(MIB));
    char *neighbour = stamped(malloc(MIB), MIB, 7);
    assert(smaller == block);
    free(smaller);
    use_and_free(scratch(4 * MIB), 4 * MIB, 1);
    check(neighbour, MIB, 7);
}

/* Swaps blocks with the other threads. Each block starts with its size, which gives its stamp. */
static void *swap_blocks(void *argument) {
    static _Atomic(char *) shared[8];
    uint64_t seed = (uintptr_t)argument + 1;
    for (int step = 0; step < 4000; step++) {
        size_t bytes = PAGE + random_below(&seed, 300000);
        char *block = step % 2 ? scratch(bytes) : scratch_resized(scratch_zeroed(5000), bytes);
        assert(step % 2 || block[PAGE - 1] == 0);
        memset(block, (char)bytes, bytes);
        *(size_t *)block = bytes;

        block = atomic_exchange(&shared[random_below(&seed, 8)], block);
        if (block == NULL) continue;
        bytes = *(size_t *)block;
        for (size_t i = sizeof bytes; i < bytes; i += 997) assert(block[i] == (char)bytes);
        free(block);
    }
    return NULL;
}

static void *swap_or_fork(void *argument) {
    if (argument != NULL) return swap_blocks(argument);
    for (int step = 0; step < 100; step++) {
        int status;
        if (fork() == 0) {
            for (int i = 1; i < 9; i++) use_and_free(scratch(i * 30000), i * 30000, i);
            _exit(scratch(SIZE_MAX / 2) != NULL);
        }
        assert(wait(&status) > 0 && status == 0);
    }
    return NULL;
}

static void crowd(void) { run_threads(6, swap_or_fork); }

#define SCENARIO(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(same_size), SCENARIO(other_thread), SCENARIO(varying), SCENARIO(growing),
    SCENARIO(several),   SCENARIO(zeroed),       SCENARIO(sparse),  SCENARIO(aligned),
    SCENARIO(resized),   SCENARIO(mapped),       SCENARIO(limited), SCENARIO(never_fitting),
    SCENARIO(crowd),     SCENARIO(freed_unseen),
};

int main(int argc, char **argv) {
    /* Each page then costs one fault, whatever the machine's setting. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0) continue;
        scenarios[i].run();

        struct rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        printf("{\"checksum\": %lu, \"faults\": %ld, \"peak_mib\": %ld}\n", checksum,
               usage.ru_minflt, usage.ru_maxrss / 1024);
        return 0;
    }
    return 2;
}
