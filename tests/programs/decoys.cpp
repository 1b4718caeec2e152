// Blocks that have a misleading pointer near them. None is used, so only declarations can name them.
#include <cstdio>
#include <cstdlib>
#include <string>

#define KEPT __attribute__((noipa))

struct Session {
    long id;
    char text[70001];
};
struct Timer {
    void *argument;
    Session *session;
};
struct Report {
    Session *session;
    long counts[3];
};
struct Handle {};
struct Entry {
    char key[50021];
};

KEPT void complain(size_t bytes) { fprintf(stderr, "no room for %zu bytes\n", bytes); }
KEPT void use(const void *) {}

// It keeps the size before each block, and passes a failure's null pointer on as it is.
KEPT void *sized_malloc(size_t bytes) {
    long *words = (long *)malloc(bytes + sizeof *words);
    if (words) {
        words[0] = bytes;
        words++;
    } else {
        complain(bytes);
    }
    return words;
}

// The block is given to a `void *` first.
KEPT void start(Timer *timer) {
    Session *fresh = (Session *)sized_malloc(sizeof *fresh);
    timer->argument = fresh;
    use(timer);
    timer->session = fresh;
}

// Its caller knows the block only by a type with no members.
KEPT Handle *open_entry() {
    Entry *entry = (Entry *)calloc(1, sizeof *entry);
    use(entry);
    return (Handle *)entry;
}

KEPT std::string long_text() { return std::string(30010, 'x'); }

// The string is a temporary, which has the place on the stack that `report` has afterwards.
KEPT void print_and_report() {
    use(long_text().c_str());
    Report report{};
    use(&report);
}

int main() {
    Timer timer;
    start(&timer);
    Handle *handle = open_entry();
    use(handle);
    print_and_report();
    use(handle);
}
