/* Tells memprof about objects that it cannot see for itself. Every call does nothing unless libmemprof.so is
 * loaded, and there is nothing to link. Names are copied, and cut after 255 bytes.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef MEMPROF_H
#define MEMPROF_H

#include <stddef.h>

#if defined(__linux__) && defined(__x86_64__) && !defined(MEMPROF_DISABLE)
/* A weak reference, made through the GOT so that the linker cannot settle it as null in a non-PIE executable. */
#define MEMPROF_CALL_(symbol, parameters, arguments)                                                \
    do {                                                                                            \
        void(*memprof_function_) parameters;                                                        \
        __asm__(".weak " symbol "\n\tmovq " symbol "@GOTPCREL(%%rip), %0" : "=r"(memprof_function_)); \
        if (memprof_function_) memprof_function_ arguments;                                         \
        __asm__ __volatile__(""); /* No tail call, so that the caller stays on the stack. */        \
    } while (0)
#define MEMPROF_INLINE_ static __inline__ __attribute__((always_inline, unused))
#else
#define MEMPROF_CALL_(symbol, parameters, arguments) \
    do {                                             \
        void(*memprof_function_) parameters = 0;     \
        if (memprof_function_) memprof_function_ arguments; \
    } while (0)
#define MEMPROF_INLINE_ static inline
#endif

/* Reports a range as an object of its own, until it is unmapped, or freed as part of a block of 4 KiB or more. */
MEMPROF_INLINE_ void memprof_name_range(const void *start, size_t size, const char *name) {
    MEMPROF_CALL_("memprof_v1_name_range", (const void *, size_t, const char *), (start, size, name));
}

/* Call after a pool of your own has handed out an object. */
MEMPROF_INLINE_ void memprof_pool_alloc(const char *pool, const void *object, size_t size) {
    MEMPROF_CALL_("memprof_v1_pool_alloc", (const char *, const void *, size_t), (pool, object, size));
}

/* Call before the pool takes the object back. */
MEMPROF_INLINE_ void memprof_pool_free(const void *object) {
    MEMPROF_CALL_("memprof_v1_pool_free", (const void *), (object));
}

/* Marks the start of a phase of the run. */
MEMPROF_INLINE_ void memprof_phase(const char *name) {
    MEMPROF_CALL_("memprof_v1_phase", (const char *), (name));
}

#endif
