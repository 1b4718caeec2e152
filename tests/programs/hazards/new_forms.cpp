// Every form of new and delete, each with a size of its own.
#include "hazard.h"
#include <new>

int main() {
    const std::align_val_t wide{256};
    const auto &quiet = std::nothrow;
    operator delete(operator new(41001));
    operator delete[](operator new[](41002));
    operator delete(operator new(41003), 41003);
    operator delete[](operator new[](41004), 41004);
    operator delete(operator new(41005, quiet), quiet);
    operator delete[](operator new[](41006, quiet), quiet);
    operator delete(operator new(41216, wide), wide);
    operator delete[](operator new[](41472, wide), wide);
    operator delete(operator new(41728, wide), 41728, wide);
    operator delete[](operator new[](41984, wide), 41984, wide);
    operator delete(operator new(42240, wide, quiet), wide, quiet);
    operator delete[](operator new[](42496, wide, quiet), wide, quiet);
    // Large enough that any allocator maps memory for it. Its usable size shows which allocator
    // served it.
    void *large = malloc(70000001);
    printf("%zu\n", malloc_usable_size(large));
    free(large);
    mark();
}
