// Does with C++'s operators what `retained.c` does with malloc, and prints the same.
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <new>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <vector>

constexpr size_t BYTES = 40 << 20;

struct alignas(256) Wide {
    char bytes[256];
};

static unsigned long checksum;

template <typename Item> static inline void use(const Item *items) {
    __asm__ volatile("" : : "g"(items) : "memory");
    assert(reinterpret_cast<uintptr_t>(items) % alignof(Item) == 0);
    checksum += reinterpret_cast<const char *>(items)[BYTES / 2];
}

// The sizes vary, so `delete` is often told another size than the block was allocated with.
extern "C" __attribute__((noipa)) void scratch(int step) {
    size_t bytes = BYTES - step % 3 * (BYTES / 5);
    std::vector<char> plain(bytes, step);
    std::vector<Wide> aligned(bytes / sizeof(Wide));
    char *array = new char[bytes]();
    use(plain.data());
    use(aligned.data());
    use(array);
    delete[] array;
}

int main() {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (int step = 0; step < 24; step++) scratch(step);

    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"checksum\": %lu, \"faults\": %ld, \"peak_mib\": %ld}\n", checksum, usage.ru_minflt,
           usage.ru_maxrss / 1024);
}
