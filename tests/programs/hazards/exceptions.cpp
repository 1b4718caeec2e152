// With frames registered the unwinder allocates. Exceptions and longjmp pass through allocating
// frames.
#include "hazard.h"
#include <csetjmp>
#include <link.h>
#include <stdexcept>
#include <vector>

extern "C" void __register_frame(void *);

static int register_own_frames(dl_phdr_info *info, size_t, void *) {
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_GNU_EH_FRAME) continue;
        char *pointer = reinterpret_cast<char *>(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr) + 4;
        __register_frame(pointer + *reinterpret_cast<int *>(pointer));
    }
    return 1;
}

static void *throw_often(void *) {
    for (int i = 0; i < rounds(2000); i++) {
        try {
            std::vector<char> held(100);
            if (i % 2) throw std::runtime_error("thrown through a frame that allocated");
            operator delete(operator new(1ul << 60));
            abort();
        } catch (const std::exception &) {
        }
    }
    return nullptr;
}

int main() {
    dl_iterate_phdr(register_own_frames, nullptr);
    pthread_t threads[4];
    start(threads, 4, throw_often);
    stop(threads, 4);
    static jmp_buf back;
    std::set_new_handler([] { longjmp(back, 1); });
    if (setjmp(back) == 0) operator delete(operator new(1ul << 60));
    mark();
}
