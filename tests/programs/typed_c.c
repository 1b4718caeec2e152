// Blocks and variables whose names and types are known, reached in the ways that C programs do.
//
// Each function called `use_FIELD` touches only that field, so a sample's stack says which is right.
// The argument is the milliseconds for which each is run.
#include "common.h"

#define KEPT __attribute__((noinline))
#define COUNT 40009

struct vector { double x, y, z; };
struct body {
    char kind;
    short flags;
    int id;
    struct vector position;
    float history[3];
    struct { int hits, misses; } slots[2];
    struct body *next;
};
typedef struct { long key, value; } entry_t;
struct message { long length; int words[]; };
struct ocean { double *salt, *heat; entry_t **rows; };
struct header { long size, magic; };

struct body fixed_bodies[COUNT];
entry_t *registry;
void *volatile escaped;
static double seconds;

KEPT void *xmalloc(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block) abort();
    return block;
}

// It keeps a header before each block.
KEPT void *counted_malloc(size_t bytes) {
    struct header *header = xmalloc(sizeof *header + bytes);
    header->size = bytes;
    return header + 1;
}

// It is named like a wrapper, and is none.
KEPT void ocean_alloc(struct ocean *ocean) {
    ocean->salt = calloc(1, 800008);
    ocean->heat = calloc(1, 800016);
    ocean->rows = calloc(100, sizeof *ocean->rows);
    for (int row = 0; row < 100; row++) ocean->rows[row] = calloc(701, sizeof(entry_t));
}

KEPT void make_registry(void) {
    void *aligned;
    if (posix_memalign(&aligned, 64, 50021 * sizeof *registry)) abort();
    registry = memset(aligned, 0, 50021 * sizeof *registry);
}

#define USER(name, statement)                                         \
    KEPT void use_##name(struct body *bodies, unsigned long seed) {   \
        for (int step = 0; step < 200000; step++) {                   \
            seed = seed * 6364136223846793005 + 1;                    \
            struct body *body = &bodies[(seed >> 33) % COUNT];        \
            statement;                                                \
        }                                                             \
    }
USER(kind, body->kind++)
USER(flags, body->flags ^= 3)
USER(id, body->id += step)
USER(y, body->position.y += 1)
USER(history, body->history[step % 3] += 1)
USER(misses, body->slots[step & 1].misses++)
USER(next, body->next = body->next ? NULL : body)

// Only this function says what the block is.
KEPT void use_value(void *untyped, unsigned long seed) {
    entry_t *entries = untyped;
    for (int step = 0; step < 200000; step++) {
        seed = seed * 6364136223846793005 + 1;
        entries[(seed >> 33) % 300007].value++;
    }
}

KEPT void use_words(struct message *message, unsigned long seed) {
    for (int step = 0; step < 200000; step++) {
        seed = seed * 6364136223846793005 + 1;
        message->words[(seed >> 33) % 1000003]++;
    }
}

#define REPEAT(call) FOR_SECONDS(seconds) call

// One block with two types in it has neither.
KEPT void use_both_halves(char *mixed) {
    REPEAT(use_id((struct body *)mixed, rand()));
    REPEAT(use_value(mixed + COUNT * sizeof(struct body), rand()));
}

KEPT void use_the_stack(int count) {
    struct body local_bodies[COUNT];
    entry_t varying[count];
    memset(local_bodies, 0, sizeof local_bodies);
    memset(varying, 0, sizeof varying);
    REPEAT(use_flags(local_bodies, rand()));
    REPEAT(use_value(varying, rand()));
}

int main(int count, char **words) {
    seconds = count > 1 ? atoi(words[1]) / 1e3 : 0;
    struct ocean ocean;
    ocean_alloc(&ocean);
    escaped = &ocean;
    make_registry();

    struct body *bodies = counted_malloc(COUNT * sizeof *bodies);
    struct message *message = xmalloc(sizeof *message + 1000003 * sizeof(int));
    void *untyped = xmalloc(300007 * sizeof(entry_t));
    char *mixed = xmalloc(COUNT * sizeof(struct body) + 300007 * sizeof(entry_t));

    void (*users[])(struct body *, unsigned long) = {
        use_kind, use_flags, use_id, use_y, use_history, use_misses, use_next,
    };
    for (size_t user = 0; user < sizeof users / sizeof *users; user++) {
        REPEAT(users[user](bodies, rand()));
    }
    REPEAT(use_y(fixed_bodies, rand()));
    REPEAT(use_words(message, rand()));
    REPEAT(use_value(untyped, rand()));
    use_both_halves(mixed);
    use_the_stack(300005 + count);
    escaped = NULL;
}
