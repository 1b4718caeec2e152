"""Three numpy arrays: threads all read one, each update a part of one, and leave one.

The arguments are the CPU seconds for which each thread works, and the MiB in each array.
At the end it prints the kernel's memory policy for each array.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy  # type: ignore[import-not-found]

SECONDS = float(sys.argv[1])
WORDS = int(sys.argv[2]) << 17
CPUS = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, CPUS[:1])

weights = numpy.ones(WORDS)
totals = numpy.ones(WORDS + 2)
archive = numpy.ones(WORDS + 4)


def work(half: int) -> None:
    os.sched_setaffinity(0, [CPUS[-half]])
    own = totals.reshape(2, -1)[half]
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        weights.sum()
        own += 1
        own -= 1


def policy_at(address: int) -> str:
    with open("/proc/self/numa_maps") as maps:
        rows = [line.split() for line in maps]
    return [row[1] for row in rows if int(row[0], 16) <= address][-1]


with ThreadPoolExecutor(2) as pool:
    list(pool.map(work, range(2)))
for array in (weights, totals, archive):
    print(policy_at(array.ctypes.data + array.nbytes // 2))
