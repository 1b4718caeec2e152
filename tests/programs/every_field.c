/* Does a little of everything that a recording stores, for the fixtures that tests/recordings/make
 * writes. No two sites share a size, a count or a running time, so a reader that mixes up two
 * stored fields gives a different report.
 *
 * Three threads and a forked child first acquire objects, then use them, and then release them.
 * With `--hold`, the program writes the file `holding` once all are acquired, and goes on when the
 * file `go` appears. It then writes `released`, and ends when `end` appears. While it holds and the
 * file `churn` exists, it fills the log. */
#include "common.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#define KIB 1024ul
#define PAGES(count) ((count)*4096ul)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define WORKERS 3
#define POOL_OBJECTS 7

/* What one thread or process holds. */
struct holdings {
    long *block;
    long *mapping;
    long *named_range;
    char *arena;
    size_t unit;
};

struct worker {
    const char *name;
    /* The socket that it runs on, or -1 for any. */
    int socket;
    /* Its objects' sizes are multiples of this. */
    size_t unit;
    double seconds;
    long *(*allocate)(size_t bytes);
};

static long read_table[48 * KIB];
static long written_table[20 * KIB];
static __thread long thread_table[3 * KIB];
static pthread_barrier_t all_acquired, all_may_go;

static void require(int condition, const char *what) {
    if (condition) return;
    perror(what);
    exit(1);
}

static int exists(const char *path) { return access(path, F_OK) == 0; }

static void create(const char *path) { close(open(path, O_WRONLY | O_CREAT, 0600)); }

static void *map_anonymous(size_t bytes) {
    void *mapping = mmap(NULL, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mapping != MAP_FAILED, "mmap");
    return filled(mapping, bytes);
}

SEPARATE static void read_for(const void *object, size_t bytes, double seconds) {
    const volatile long *words = object;
    uint64_t seed = 1;
    FOR_SECONDS(seconds) {
        for (int i = 0; i < 20000; i++) KEEP(words[random_below(&seed, bytes / sizeof(long))]);
    }
}

SEPARATE static void write_for(void *object, size_t bytes, double seconds) {
    volatile long *words = object;
    uint64_t seed = 2;
    FOR_SECONDS(seconds) {
        for (int i = 0; i < 20000; i++) words[random_below(&seed, bytes / sizeof(long))] = i;
    }
}

/* Defines a function that is an allocation site of its own. */
#define SITE(name) \
    SEPARATE static long *name(size_t bytes) { return filled(malloc(bytes), bytes); }
SITE(brief)
SITE(lasting)
SITE(long_lived)
SITE(leaked)
SITE(at_peak)
SITE(tiny)
SITE(churned)
SITE(first_block)
SITE(second_block)
SITE(third_block)
SITE(child_block)
SITE(inherited)
SITE(after_exec)
SITE(at_end)

static void allocate_and_free(long *(*site)(size_t), size_t bytes, int count, useconds_t lifetime) {
    for (int i = 0; i < count; i++) {
        long *block = site(bytes);
        if (lifetime > 0) usleep(lifetime);
        free(block);
    }
}

SEPARATE static void use_heap(void) {
    allocate_and_free(brief, 136, 211, 0);
    allocate_and_free(lasting, 1208, 17, 300);
    allocate_and_free(long_lived, 5016, 3, 20000);
    for (int i = 0; i < 13; i++) leaked(328);

    long *small = tiny(56);
    read_for(small, 56, 0.013);
    free(small);
}

SEPARATE static void reach_peak(void) {
    long *peak = at_peak(3001 * KIB);
    write_for(peak, 3001 * KIB, 0.031);
    free(peak);
}

SEPARATE static void resize_blocks(void) {
    long *zeroed = calloc(37, 1000);
    read_for(zeroed, 37000, 0.017);
    long *grown = realloc(zeroed, 290000);
    write_for(grown, 290000, 0.023);

    volatile size_t impossible = 1ul << 60;
    long *refused = realloc(grown, impossible);
    require(refused == NULL, "an impossible realloc");
    read_for(grown, 290000, 0.011);
    free(grown);
}

SEPARATE static void resize_mappings(void) {
    char *trimmed = map_anonymous(PAGES(101));
    munmap(trimmed + PAGES(10), PAGES(30));
    read_for(trimmed + PAGES(40), PAGES(61), 0.019);

    char *moved = mremap(map_anonymous(PAGES(43)), PAGES(43), PAGES(157), MREMAP_MAYMOVE);
    require(moved != MAP_FAILED, "mremap");
    write_for(moved, PAGES(157), 0.029);
    munmap(moved, PAGES(157));
}

/* Gives major faults where the file system has a disk, and faults inside a system call. */
SEPARATE static void use_file(void) {
    int file = open("mapped.dat", O_RDWR | O_CREAT | O_TRUNC, 0600);
    require(write(file, read_table, PAGES(67)) == PAGES(67), "write");
    fsync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    char *mapped = mmap(NULL, PAGES(67), PROT_READ, MAP_SHARED, file, 0);
    madvise(mapped, PAGES(67), MADV_RANDOM);
    read_for(mapped, PAGES(67), 0.037);

    char *buffer = malloc(PAGES(59));
    require(pread(file, buffer, PAGES(59), 0) == PAGES(59), "pread");
    free(buffer);
    close(file);
}

SEPARATE static void use_huge_page(void) {
    char *huge = aligned_alloc(2 * MIB, 2 * MIB + PAGES(47));
    madvise(huge, 2 * MIB, MADV_HUGEPAGE);
    free(filled(huge, 2 * MIB + PAGES(47)));
}

SEPARATE static struct holdings acquire(const struct worker *worker) {
    size_t unit = worker->unit;
    struct holdings held = {.unit = unit};
    held.block = worker->allocate(5 * unit);
    held.mapping = map_anonymous(3 * unit);

    char name[64];
    held.named_range = map_anonymous(4 * unit);
    snprintf(name, sizeof name, "range of %s", worker->name);
    memprof_name_range(held.named_range, 2 * unit, name);

    held.arena = filled(malloc(POOL_OBJECTS * unit), POOL_OBJECTS * unit);
    snprintf(name, sizeof name, "pool of %s", worker->name);
    for (int i = 0; i < POOL_OBJECTS; i++)
        memprof_pool_alloc(name, held.arena + i * unit, unit - 64);
    return held;
}

SEPARATE static void use(const struct holdings *held, double seconds) {
    long on_stack[KIB];
    read_for(held->block, 5 * held->unit, 5 * seconds);
    write_for(held->block, 5 * held->unit, 2 * seconds);
    write_for(held->mapping, 3 * held->unit, 3 * seconds);
    read_for(held->named_range, 4 * held->unit, 6 * seconds);
    read_for(held->arena, POOL_OBJECTS * held->unit, 4 * seconds);
    write_for(on_stack, sizeof on_stack, 1.5 * seconds);
    read_for(thread_table, sizeof thread_table, seconds);
}

/* Leaks one pool object. The arena is read again once the others have gone, and those samples are
 * its own. */
SEPARATE static void release(const struct holdings *held, double seconds) {
    for (int i = 1; i < POOL_OBJECTS; i++) memprof_pool_free(held->arena + i * held->unit);
    read_for(held->arena, POOL_OBJECTS * held->unit, 2.5 * seconds);
    munmap(held->named_range, 4 * held->unit);
    munmap(held->mapping, 2 * held->unit);
    free(held->block);
}

static void *work(void *argument) {
    const struct worker *worker = argument;
    pthread_setname_np(pthread_self(), worker->name);
    if (worker->socket >= 0) run_on_socket(worker->socket);
    struct holdings held = acquire(worker);
    use(&held, worker->seconds / 3);

    pthread_barrier_wait(&all_acquired);
    pthread_barrier_wait(&all_may_go);
    use(&held, worker->seconds);
    release(&held, worker->seconds);
    return NULL;
}

/* The child stops itself once it holds its objects, and its parent lets it go on. */
SEPARATE static void be_child(char *program, long *from_parent, size_t bytes) {
    static const struct worker child = {"child", -1, PAGES(19), 0.0047, child_block};
    struct holdings held = acquire(&child);
    read_for(from_parent, bytes, 0.014);
    raise(SIGSTOP);

    write_for(from_parent, bytes, 0.041);
    free(from_parent);
    use(&held, child.seconds);
    release(&held, child.seconds);
    execl(program, program, "--after-exec", NULL);
    require(0, "exec");
}

static void hold(void) {
    create("holding");
    while (!exists("go")) {
        if (exists("churn")) allocate_and_free(churned, 24, 3000, 0);
        read_for(read_table, sizeof read_table, 0.0005);
        usleep(10000);
    }
}

static void bind_to_node(void *block, size_t bytes, int node, int flags) {
    unsigned long nodes = 1ul << node;
    uintptr_t first_page = (uintptr_t)block & -PAGES(1);
    require(syscall(SYS_mbind, first_page, bytes, MPOL_BIND | flags, &nodes, 64, MPOL_MF_MOVE) == 0,
            "mbind");
}

SITE(on_near_node)
SITE(on_far_node)
SITE(on_slow_node)
SITE(bounced)
SITE(stranded)
SITE(anchored)

static void read_on_node(long *(*site)(size_t), size_t bytes, int node, double seconds) {
    long *block = site(bytes);
    bind_to_node(block, bytes, node, 0);
    read_for(block, bytes, seconds);
}

/* Keeps leaving the node that its memory is bound to, so that the kernel's balancer moves it back.
 */
static void *stray(void *argument) {
    int home = (intptr_t)argument % SOCKETS;
    cpu_set_t anywhere;
    memset(&anywhere, 0xff, sizeof anywhere);
    pthread_setname_np(pthread_self(), "stray");
    long *block = anchored(4700 * KIB);
    bind_to_node(block, 4700 * KIB, home, MPOL_F_NUMA_BALANCING);
    for (int round = 0; round < 45; round++) {
        run_on_socket(1 - home);
        sched_setaffinity(0, sizeof anywhere, &anywhere);
        read_for(block, 4700 * KIB, 0.1);
    }
    return NULL;
}

/* Needs the three nodes of tests/guest. */
SEPARATE static void use_nodes(void) {
    memprof_phase("on three nodes");
    run_on_socket(0);
    read_on_node(on_near_node, 4100 * KIB, 0, 0.11);
    read_on_node(on_far_node, 4300 * KIB, 1, 0.19);
    read_on_node(on_slow_node, 4500 * KIB, 2, 0.29);

    long *block = bounced(900 * KIB);
    for (int turn = 0; turn < 4; turn++) {
        bind_to_node(block, 900 * KIB, 1 + turn % 2, 0);
        read_for(block, 900 * KIB, 0.35);
    }

    long *left_behind = stranded(4900 * KIB);
    run_on_socket(1);
    pthread_t strays[WORKERS];
    for (intptr_t i = 0; i < WORKERS; i++) pthread_create(&strays[i], NULL, stray, (void *)i);
    read_for(left_behind, 4900 * KIB, 4);
    for (int i = 0; i < WORKERS; i++) pthread_join(strays[i], NULL);
}

int main(int argc, char **argv) {
    static struct worker workers[WORKERS] = {
        {"first", 0, PAGES(11), 0.0031, first_block},
        {"second", 1, PAGES(13), 0.0059, second_block},
        {"third", -1, PAGES(17), 0.0083, third_block},
    };
    const char *mode = argc > 1 ? argv[1] : "";
    int holds = strcmp(mode, "--hold") == 0;
    if (strcmp(mode, "--after-exec") == 0) {
        read_for(after_exec(71 * KIB), 71 * KIB, 0.027);
        return 0;
    }

    memprof_phase("acquiring");
    use_heap();
    write_for(written_table, sizeof written_table, 0.043);
    long *shared = inherited(613 * KIB);
    pid_t child = fork();
    if (child == 0) be_child(argv[0], shared, 613 * KIB);
    waitpid(child, NULL, WUNTRACED);

    pthread_t threads[WORKERS];
    pthread_barrier_init(&all_acquired, NULL, WORKERS + 1);
    pthread_barrier_init(&all_may_go, NULL, WORKERS + 1);
    for (int i = 0; i < WORKERS; i++) pthread_create(&threads[i], NULL, work, &workers[i]);
    pthread_barrier_wait(&all_acquired);
    reach_peak();
    if (holds) hold();

    memprof_phase("using");
    kill(child, SIGCONT);
    pthread_barrier_wait(&all_may_go);
    read_for(shared, 613 * KIB, 0.021);
    read_for(read_table, sizeof read_table, 0.053);
    for (int i = 0; i < WORKERS; i++) pthread_join(threads[i], NULL);
    waitpid(child, NULL, 0);
    free(shared);

    memprof_phase("resizing");
    resize_blocks();
    resize_mappings();
    use_file();
    use_huge_page();
    if (exists("/sys/devices/system/node/node2")) use_nodes();

    if (holds) create("released");
    while (holds && !exists("end")) usleep(10000);
    allocate_and_free(at_end, 472, 29, 0);
}
