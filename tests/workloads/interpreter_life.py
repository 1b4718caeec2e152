"""Allocates from Python in threads, in forked children, and while the interpreter ends."""

import atexit
import os
import sys
import threading
import warnings
from typing import Iterator

warnings.simplefilter("ignore")


def make_page() -> bytearray:
    return bytearray(100_002)


def make_book() -> bytearray:
    return make_page()


def pages() -> Iterator[bytearray]:
    while True:
        yield bytearray(20_010)


def churn(rounds: int) -> None:
    for _, page in zip(range(rounds), pages()):
        # Each round has new code, which may get the address of the last round's.
        exec(compile("bytearray(9000)", "<generated>", "exec"))


def fork_a_child() -> int:
    child = os.fork()
    if child == 0:
        bytearray(300_006)
        os._exit(7)
    return os.WEXITSTATUS(os.waitpid(child, 0)[1])


class Farewell:
    def __del__(self) -> None:
        print(len(bytearray(50_000)))


book = make_book()
farewell = Farewell()
atexit.register(churn, 10)

# These are still at work when the interpreter ends. Python 3.10 may then crash by itself.
daemon_count = 0 if sys.version_info.minor == 10 else 2
for _ in range(daemon_count):
    threading.Thread(target=churn, args=(10**9,), daemon=True).start()
workers = [threading.Thread(target=churn, args=(300,)) for _ in range(3)]
for worker in workers:
    worker.start()
print([fork_a_child() for _ in range(3)])
for worker in workers:
    worker.join()
