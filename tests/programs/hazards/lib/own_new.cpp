// A plugin with operators of its own, which must go on being the ones that it gets.
#include <cstddef>

static char pool[64];
static int deletions;

void *operator new(size_t) { return pool; }
void operator delete(void *) noexcept { deletions++; }
void operator delete(void *, size_t) noexcept { deletions++; }

extern "C" int run() {
    char *block = new char;
    bool is_own = block == pool;
    delete block;
    return is_own + deletions;
}
