/* Makes memprof see a machine of 512 CPUs. A perf event on a CPU that does not exist becomes one
 * that takes no samples on a CPU that does, and so costs the same descriptors and locked memory.
 * REAL_CPUS says how many exist. With BOUND_TO set, threads seem to be allowed only that many CPUs. */
#include "../../common.h"
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>

#define CPUS 512

static long pretend_affinity(unsigned char *mask) {
    const char *bound_to = getenv("BOUND_TO");
    int allowed = bound_to ? atoi(bound_to) : CPUS;
    memset(mask, 0, CPUS / 8);
    for (int cpu = 0; cpu < allowed; cpu++) mask[cpu / 8] |= 1 << cpu % 8;
    return CPUS / 8;
}

long syscall(long number, ...) {
    va_list list;
    va_start(list, number);
    long arguments[6];
    for (int i = 0; i < 6; i++) arguments[i] = va_arg(list, long);
    va_end(list);

    if (number == SYS_sched_getaffinity) return pretend_affinity((unsigned char *)arguments[2]);

    struct perf_event_attr dummy;
    int real_cpus = atoi(getenv("REAL_CPUS"));
    if (number == SYS_perf_event_open && (int)arguments[2] >= real_cpus) {
        dummy = *(struct perf_event_attr *)arguments[0];
        dummy.type = PERF_TYPE_SOFTWARE;
        dummy.config = PERF_COUNT_SW_DUMMY;
        dummy.mmap = dummy.mmap2 = dummy.mmap_data = dummy.comm = dummy.task = 0;
        arguments[0] = (long)&dummy;
        arguments[2] = (int)arguments[2] % real_cpus;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                arguments[5]);
}
