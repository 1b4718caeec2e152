// Sites behind library code and wrappers. Each block's size tells them apart.
#include <cstdlib>
#include <memory>
#include <vector>

#define SEPARATE __attribute__((noipa))
void *volatile kept;

template <class T> T *Allocate(size_t count) { return static_cast<T *>(malloc(count * sizeof(T))); }

SEPARATE static void *grab(size_t bytes) {
    void *block = malloc(bytes);
    if (!block) abort();
    return block;
}

SEPARATE static void obtain(size_t bytes) { kept = calloc(1, bytes); }
static inline __attribute__((always_inline)) void inlined_site() { kept = new char[70005]; }

namespace mesh {
SEPARATE void build() {
    std::vector<char> cells;
    cells.resize(70001);
    kept = cells.data();
    kept = Allocate<char>(70002);
    kept = grab(70003);
    kept = grab(70004);
    inlined_site();
    obtain(70006);
    kept = std::make_unique<char[]>(70007).release();
}
}

int main() { mesh::build(); }
