/* Two threads that get in each other's way on a cache line, or only seem to.
 *
 * Usage: contended MODE
 *   sums    each adds to its own element of an array
 *   padded  the same, with each element on a line of its own
 *   lock    each takes a spin lock that has the data beside it
 *   mutex   each takes a mutex, and one often reads another word of it, as glibc does
 *   flag    one spins on a flag, while the other counts in the next word
 *   apart   the same, with the count on another line */
#include "common.h"
#include <assert.h>

#define SECONDS 0.4
#define STEPS 20000

struct sums {
    volatile long count, total, squares;
};

struct padded_sums {
    _Alignas(64) struct sums sums;
};

static struct sums *sums;
static struct padded_sums *padded;

static struct {
    _Alignas(64) int lock;
    volatile long balance;
} account;

static struct {
    _Alignas(64) pthread_mutex_t mutex;
    long entries;
} journal = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static struct {
    _Alignas(64) volatile long is_done;
    volatile long near_count;
    _Alignas(64) volatile long far_count;
} progress;

SEPARATE static void add_up(struct sums *own) {
    FOR_SECONDS(SECONDS) {
        for (long value = 0; value < STEPS; value++) {
            own->count += 1;
            own->total += value;
            own->squares += value * value;
        }
    }
}

SEPARATE static void deposit(void) {
    FOR_SECONDS(SECONDS) {
        for (int step = 0; step < STEPS; step++) {
            while (__atomic_exchange_n(&account.lock, 1, __ATOMIC_ACQUIRE)) __builtin_ia32_pause();
            account.balance++;
            __atomic_store_n(&account.lock, 0, __ATOMIC_RELEASE);
        }
    }
}

SEPARATE static void write_journal(int reads) {
    FOR_SECONDS(SECONDS) {
        for (int step = 0; step < STEPS; step++) {
            for (int read = 0; read < reads; read++) (void)*(volatile int *)&journal.mutex.__data.__kind;
            if (pthread_mutex_trylock(&journal.mutex) != 0) continue;
            journal.entries++;
            pthread_mutex_unlock(&journal.mutex);
        }
    }
}

SEPARATE static void await_the_end(void) {
    while (!progress.is_done) __builtin_ia32_pause();
}

SEPARATE static void count_to_the_end(volatile long *count) {
    FOR_SECONDS(SECONDS) {
        for (int step = 0; step < STEPS; step++) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
    }
    progress.is_done = 1;
}

static const char *mode;

static int is_mode(const char *name) { return strcmp(mode, name) == 0; }

static void *work(void *argument) {
    int socket = (intptr_t)argument;
    run_on_socket(socket);
    if (is_mode("sums")) {
        add_up(&sums[socket]);
    } else if (is_mode("padded")) {
        add_up(&padded[socket].sums);
    } else if (is_mode("lock")) {
        deposit();
    } else if (is_mode("mutex")) {
        write_journal(socket * 600);
    } else if (socket == 0) {
        await_the_end();
    } else {
        count_to_the_end(is_mode("flag") ? &progress.near_count : &progress.far_count);
    }
    return NULL;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    mode = argv[1];
    sums = aligned_alloc(64, 64);
    padded = aligned_alloc(64, 2 * sizeof *padded);
    on_each_socket(work);
}
