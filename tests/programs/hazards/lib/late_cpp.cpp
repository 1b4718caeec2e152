// C++ that a C program loads late, so that no operator new stood behind the profiler's at start-up.
#include <new>

extern "C" int run() {
    delete[] new char[40004];
    try {
        return operator new(1ul << 60) == nullptr;
    } catch (const std::bad_alloc &) {
        return 42;
    }
}
