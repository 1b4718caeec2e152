"""Prints a made-up perf.data file of PEBS samples, with every memory level, HITM and TLB misses.

The layouts and constants are those of `linux/perf_event.h` and of perf's pipe mode.
"""

import struct
import sys
from dataclasses import dataclass

RECORD_MMAP = 1
RECORD_LOST = 2
RECORD_COMM = 3
RECORD_SAMPLE = 9
RECORD_ATTRIBUTES = 64
RECORD_FEATURE = 80
FEATURE_NUMA_TOPOLOGY = 14
MISC_USER = 0x2
MISC_DATA_MAPPING = 0x2000
SAMPLE_IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE = 0xC08F

# These are bits of `perf_mem_data_src`.
LOAD = 0x2
STORE = 0x4
HIT = 0x2 << 5
HITM = 0x10 << 19
TLB_MISS = 0x4 << 26
REMOTE = 1 << 37
L1, L2, L3, CXL, ANY_CACHE, LFB, RAM, PMEM, UNKNOWN = (
    number << 33 for number in (1, 2, 3, 9, 11, 12, 13, 14, 15)
)

PID = 700
MAPPING_BYTES = 1 << 28
MAPPINGS = {"/far": 1 << 30, "/near": 2 << 30, "/slow": 3 << 30, "/shared": 4 << 30}


@dataclass
class Burst:
    """Samples that differ only in their time, their address and a little latency."""

    count: int
    mapping: str
    tid: int
    cpu: int
    latency: int
    source: int
    stride: int = 400_000


BURSTS = [
    Burst(101, "/near", 700, 0, 5, LOAD | L1),
    Burst(13, "/near", 700, 1, 0, STORE | L1),
    Burst(37, "/near", 701, 5, 41, LOAD | LFB),
    Burst(53, "/near", 700, 0, 14, LOAD | L2),
    Burst(29, "/near", 701, 4, 70, LOAD | L3 | TLB_MISS),
    Burst(61, "/near", 700, 2, 210, LOAD | RAM),
    Burst(7, "/near", 700, 2, 33, LOAD | UNKNOWN),
    Burst(149, "/far", 701, 6, 380, LOAD | RAM | REMOTE),
    Burst(43, "/far", 701, 7, 520, LOAD | RAM | REMOTE | TLB_MISS),
    Burst(83, "/slow", 700, 3, 690, LOAD | CXL),
    Burst(19, "/slow", 701, 4, 1100, LOAD | PMEM | TLB_MISS),
    Burst(71, "/shared", 700, 1, 310, LOAD | ANY_CACHE | REMOTE | HITM, stride=0),
    Burst(23, "/shared", 701, 5, 95, LOAD | L3 | HITM, stride=0),
]


def record(kind: int, body: bytes, misc: int = 0) -> bytes:
    """Returns a record with its header, padded to whole words."""
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def attributes() -> bytes:
    raw_event, size, load_latency, period = 4, 64, 0x1CD, 1009
    fields = SAMPLE_IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE
    body = struct.pack("<IIQQQ32x", raw_event, size, load_latency, period, fields)
    return record(RECORD_ATTRIBUTES, body)


def topology() -> bytes:
    body = struct.pack("<QI", FEATURE_NUMA_TOPOLOGY, 2)
    for node, cpus in enumerate([b"0-3\0", b"4-7\0"]):
        kibibytes = (node + 1) << 20
        body += struct.pack("<IQQI", node, kibibytes, 0, len(cpus)) + cpus
    return record(RECORD_FEATURE, body)


def process() -> bytes:
    records = b""
    for tid, name in [(700, b"app\0"), (701, b"helper\0")]:
        records += record(RECORD_COMM, struct.pack("<II", PID, tid) + name, MISC_USER)
    for path, start in MAPPINGS.items():
        body = struct.pack("<IIQQQ", PID, PID, start, MAPPING_BYTES, 0)
        body += path.encode() + b"\0"
        records += record(RECORD_MMAP, body, MISC_USER | MISC_DATA_MAPPING)
    return records


def samples() -> bytes:
    records = b""
    time = 0
    for number, burst in enumerate(BURSTS):
        instruction = 0x1000 + 16 * number
        for step in range(burst.count):
            time += 1_000_000
            address = MAPPINGS[burst.mapping] + 8 * number + step * burst.stride
            latency = burst.latency + step * burst.latency // 200
            body = struct.pack("<QIIQ", instruction, PID, burst.tid, time)
            body += struct.pack("<4Q", address, burst.cpu, latency, burst.source | HIT)
            records += record(RECORD_SAMPLE, body, MISC_USER)
    return records


def main() -> None:
    header = b"PERFILE2" + struct.pack("<Q", 16)
    lost = record(RECORD_LOST, struct.pack("<QQ", 0, 11))
    parts = [header, attributes(), topology(), process(), samples(), lost]
    sys.stdout.buffer.write(b"".join(parts))


if __name__ == "__main__":
    main()
