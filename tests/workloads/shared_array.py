"""Two fresh interpreters checksum an array that a third has put in shared memory."""

import multiprocessing
import time
import zlib
from multiprocessing.shared_memory import SharedMemory

SIZE = 64 << 20


def checksum(name: str) -> None:
    memory = SharedMemory(name)
    end = time.process_time() + 0.3
    while time.process_time() < end:
        zlib.adler32(memory.buf)
    memory.close()


def main() -> None:
    memory = SharedMemory(create=True, size=SIZE)
    memory.buf[:] = bytes(SIZE)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(checksum, [memory.name] * 2, chunksize=1)
    memory.close()
    memory.unlink()


if __name__ == "__main__":
    main()
