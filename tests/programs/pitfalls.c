/* Programs that invite wrong advice. The argument picks one, and its comment says what is right.
 * The objects in question have names that start with `subject`. Run them on four OpenMP threads. */
#include "common.h"
#include <omp.h>
#include <sys/wait.h>

#define THREADS 4
#define WORDS (4 * MIB)
#define BYTES (WORDS * sizeof(long))

SEPARATE static long *subject(size_t words) {
    long *block = malloc(words * sizeof(long));
    KEEP(block);
    return block;
}

SEPARATE static void add_one(volatile long *words, size_t count) {
    for (size_t i = 0; i < count; i++) words[i] += 1;
}

static void add_one_to_own_part(long *words, size_t count) {
    const size_t part = count / omp_get_num_threads();
    add_one(words + part * omp_get_thread_num(), part);
}

SEPARATE static void solve(volatile long *words, size_t count) {
#pragma omp parallel for schedule(static)
    for (size_t i = 0; i < count; i++) words[i] += 1;
}

SEPARATE static void check(const volatile long *words, size_t count) {
    long sum = 0;
    for (size_t i = 0; i < count; i++) sum += words[i];
    KEEP(sum);
}

/* Each thread goes by its own clock, so that a slow CPU does not change the shares of the time. */
SEPARATE static void solve_for(double seconds, long *words, size_t count) {
#pragma omp parallel
    FOR_SECONDS(seconds) add_one_to_own_part(words, count);
}

/* The array is partitioned, although one thread uses all of it before the solve and after. */
static void serial_check(void) {
    long *words = filled(subject(WORDS), BYTES);
    solve_for(0.2, words, WORDS);
    FOR_SECONDS(0.6) check(words, WORDS);
}

#define FIELD_WORDS 100000
#define FOUR(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define SIXTEEN(each, name) \
    FOUR(each, name##a) FOUR(each, name##b) FOUR(each, name##c) FOUR(each, name##d)
#define ALL_FIELDS(each) SIXTEEN(each, subject_a) SIXTEEN(each, subject_b)
#define DEFINED(name) static long name[FIELD_WORDS];
#define LISTED(name) name,
ALL_FIELDS(DEFINED)

/* The fields are partitioned, although none has enough samples to show that by itself. */
static void many_fields(void) {
    long *fields[] = {ALL_FIELDS(LISTED)};
    const int count = sizeof fields / sizeof *fields;
    for (int field = 0; field < count; field++) filled(fields[field], FIELD_WORDS * sizeof(long));
    FOR_SECONDS(0.1) {
#pragma omp parallel
        for (int field = 0; field < count; field++) add_one_to_own_part(fields[field], FIELD_WORDS);
    }
}

/* OpenMP has pinned the main thread, and new threads would inherit that. */
static void unpin(void) {
    cpu_set_t all_cpus;
    memset(&all_cpus, 0xff, sizeof all_cpus);
    sched_setaffinity(0, sizeof all_cpus, &all_cpus);
}

static void *work_on_quarter(void *quarter) {
    FOR_SECONDS(0.2) add_one(quarter, WORDS / THREADS);
    return NULL;
}

/* The four workers are to be seated two and two. The main thread only fills, waits and sums up. */
static void idle_main(void) {
    unpin();
    long *words = filled(subject(WORDS), BYTES);
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&workers[i], NULL, work_on_quarter, words + i * WORDS / THREADS);
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i], NULL);
    FOR_SECONDS(0.02) check(words + WORDS - WORDS / THREADS, WORDS / THREADS);
}

static void *consume(void *words) {
    FOR_SECONDS(0.6) check(words, WORDS);
    return NULL;
}

static void *produce(void *unused) {
    pthread_t consumer;
    long *words = filled(subject(WORDS), BYTES);
    pthread_create(&consumer, NULL, consume, words);
    /* This is the producer's other work, which shows that the two run at once. It comes in several
     * parts, so that a late start of the consumer cannot make them seem to take turns. */
    for (int part = 0; part < 4; part++) {
        usleep(100000);
        FOR_SECONDS(0.01) KEEP(0);
    }
    pthread_join(consumer, NULL);
    return unused;
}

/* The array is used from afar. Its producer does little, but need not be on the consumer's node. */
static void light_producer(void) {
    pthread_t producer;
    unpin();
    pthread_create(&producer, NULL, produce, NULL);
    pthread_join(producer, NULL);
}

SEPARATE static double scaled(const volatile double *scale, long step) {
    volatile double scratch[8];
    for (int i = 0; i < 8; i++) scratch[i] = *scale * (step + i);
    return scratch[step % 8];
}

/* There is nothing to fix: the threads only read one word of the main thread's busy stack. */
static void shared_word(void) {
    volatile double scale = 0.5;
    double sum = 0;
    FOR_SECONDS(0.2) {
#pragma omp parallel for reduction(+ : sum)
        for (long step = 0; step < 4000000; step++) sum += scaled(&scale, step);
    }
    KEEP(sum);
}

/* The array is partitioned, although it is on a stack. This needs a stack limit of 64 MiB. */
static void stack_array(void) {
    long words[WORDS];
    filled(words, BYTES);
    FOR_SECONDS(0.2) solve(words, WORDS);
}

/* Each temporary is partitioned, and lies on pages that an earlier one of another size placed. */
static void temporaries(void) {
    size_t step = 0;
    FOR_SECONDS(0.4) {
        const size_t words = 20000 + step++ * 7919 % 60000;
        long *input = subject(words);
        long *output = subject(words);
#pragma omp parallel for schedule(static)
        for (size_t i = 0; i < words; i++) input[i] = i;
        for (int pass = 0; pass < 10; pass++) {
#pragma omp parallel for schedule(static)
            for (size_t i = 0; i < words; i++) output[i] = input[i] + pass;
        }
        KEEP(output);
        free(output);
        free(input);
    }
}

#define HUGE_PAGE_BYTES (2 * MIB)
#define ARRAYS 16

SEPARATE static long *subject_huge_page(void) {
    long *block = aligned_alloc(HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    KEEP(block);
    return block;
}

/* The threads fill their own parts. Only huge pages, which span the parts, can misplace them. */
static void small_parts(void) {
    const size_t words = HUGE_PAGE_BYTES / sizeof(long);
    volatile long *arrays[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) arrays[i] = subject_huge_page();
    /* An emulated machine would spend the time on its first step, and have hardly any samples. */
    for (int step = 0; step < 30 || cpu_seconds() < 0.3; step++) {
        for (int array = 0; array < ARRAYS; array++) {
#pragma omp parallel for schedule(static)
            for (size_t i = 0; i < words; i++) arrays[array][i] = array;
        }
    }
}

/* No part has an owner, although each thread stays on one chunk for a long time. */
static void dynamic_schedule(void) {
    volatile long *words = filled(subject(WORDS), BYTES);
    for (int step = 0; step < 12; step++) {
#pragma omp parallel for schedule(dynamic, 32768)
        for (size_t i = 0; i < WORDS; i++) {
            for (int repeat = 0; repeat < 10; repeat++) words[i] += 1;
        }
    }
}

/* Nothing is cold: one loop sweeps all three arrays, though samples may always catch it at one. */
static void side_by_side(void) {
    static volatile long subject_sum[WORDS], subject_left[WORDS], subject_right[WORDS];
    for (size_t i = 0; i < WORDS; i++) {
        subject_sum[i] = 0;
        subject_left[i] = 1;
        subject_right[i] = 2;
    }
    KEEP(subject_sum);
    FOR_SECONDS(2) {
        for (size_t i = 0; i < WORDS; i++) subject_sum[i] = subject_left[i] + subject_right[i];
    }
}

/* The block must keep DRAM, although every access is to a range of it that has its own name. */
static void named_ranges(void) {
    long *idle = filled(malloc(2 * BYTES), 2 * BYTES);
    long *words = filled(subject(WORDS), BYTES);
    memprof_name_range(words, BYTES / 2, "first half");
    memprof_name_range(words + WORDS / 2, BYTES / 2, "second half");
    FOR_SECONDS(0.5) add_one(words, WORDS);
    KEEP(idle);
}

/* A rule cannot tell these processes apart, so one that pinned a thread would pin it in all. */
static void two_processes(void) {
    const pid_t child = fork();
    idle_main();
    if (child > 0) waitpid(child, NULL, 0);
}

static const struct {
    const char *name;
    void (*run)(void);
} modes[] = {
    {"serial-check", serial_check},
    {"many-fields", many_fields},
    {"idle-main", idle_main},
    {"light-producer", light_producer},
    {"shared-word", shared_word},
    {"stack-array", stack_array},
    {"temporaries", temporaries},
    {"small-parts", small_parts},
    {"dynamic-schedule", dynamic_schedule},
    {"side-by-side", side_by_side},
    {"named-ranges", named_ranges},
    {"two-processes", two_processes},
};

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (argc == 2 && strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    fprintf(stderr, "usage: %s MODE\n", argv[0]);
    return 2;
}
