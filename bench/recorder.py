"""What the recorder itself takes of memory, disk and CPU time.

Only the long run measures another build too, since the rest need what only this one tells.
"""

import json
import re
import statistics
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measuring import (
    Build,
    Command,
    Options,
    Outcome,
    command,
    delete_recording,
    disk_megabytes,
    failure_of,
    interleave,
    medians,
    on_cores,
    run,
    show,
)
from programs import LOADS, SERVE, churn

LONG_RUN_PAIRS = 500_002_816
LONG_RUNS = 5


@dataclass(frozen=True)
class RecorderCost:
    """What the recorder took for one run."""

    cpu_seconds: float
    peak_megabytes: float
    seconds_after_exit: float


def record_load(build: Build, load: str, *flags: str) -> RecorderCost:
    """Records one of `tests/programs/loads.c`, given as its command line."""
    timed = command("sh", "-c", f'"$0" {load} && date +%s.%N', LOADS)
    exit_time = float(run(build.record(timed, *flags)).output)
    seconds_after_exit = time.time() - exit_time

    log = Path(build.recording, "recorder.log").read_text()
    [(milliseconds, kibibytes)] = re.findall(r"took (\d+) ms .* and (\d+) KiB", log)
    return RecorderCost(
        int(milliseconds) / 1e3, int(kibibytes) * 1024 / 1e6, seconds_after_exit
    )


def forks_and_threads(options: Options) -> None:
    """Measures the recorder's memory under many forks, and under many short threads."""
    loads = {
        "5 million live blocks": "prefork 5000000 0",
        "the same and 64 forks": "prefork 5000000 64",
        "100,000 threads of 200 sites": "thread-after-thread 100000 200",
    }
    for name, load in loads.items():
        cost = record_load(options.builds[0], load)
        print(
            f"  {name}: {cost.peak_megabytes:.0f} MB,"
            f" done {cost.seconds_after_exit:.2f} s after the exit",
            flush=True,
        )


def sample_cost(options: Options) -> None:
    """Measures all the recorder's CPU time for each timer sample, at a high rate."""
    build = options.builds[0]
    microseconds = []
    for _ in range(options.runs):
        cost = record_load(build, "spin 5000 2", "--source", "timer", "-F", "40000")
        samples = json.loads(run(build.report("--json")).output)["samples"]["taken"]
        microseconds.append(cost.cpu_seconds / samples * 1e6)
    print(f"  {statistics.median(microseconds):.1f} µs")


def synthetic_service(seconds: int, *flags: str) -> Command:
    return Command((SERVE, "service", "--seconds", str(seconds), *flags), "service")


def seconds_to_finish(outcome: Outcome) -> float:
    return float(json.loads(outcome.output)["seconds_to_finish"])


def join_scaling(options: Options) -> None:
    """Measures the join of a synthetic backlog of 256 threads, on one core and on two."""
    backlogs = {
        "mostly samples": synthetic_service(10, "--backlog", "--fixed-rate"),
        "mostly blocks": synthetic_service(5, "--backlog", "--pairs", "2000000"),
    }
    for name, backlog in backlogs.items():
        on_one = on_cores(1, backlog)
        on_two = on_cores(2, backlog)
        seconds = medians(options.runs, [on_one, on_two], seconds_to_finish)
        print(
            f"  {name}: {seconds[on_one]:.2f} s on one core, and"
            f" {seconds[on_one] / seconds[on_two]:.2f} times as fast on two",
            flush=True,
        )


def synthetic_hour(options: Options) -> None:
    """Measures the join over a synthetic hour of 256 threads on 8 nodes."""
    costs = json.loads(run(synthetic_service(3600)).output)
    by_minute = costs["cpu_seconds_by_minute"]
    print(f"  CPU time in the first minute: {by_minute[0]:.1f} s")
    print(f"  in the median one: {statistics.median(by_minute):.1f} s")
    print(f"  in the last: {by_minute[-1]:.1f} s")
    print(f"  disk, at most: {costs['most_disk_bytes'] / 1e6:.0f} MB")
    print(f"  memory, at most: {costs['most_memory_bytes'] / 1e6:.0f} MB")


def most_disk_megabytes(build: Build, program: Command) -> float:
    """Records a program, and returns the most disk space that the recording took."""
    record = build.record(program)
    delete_recording(record)
    child = subprocess.Popen(record.arguments, stdout=subprocess.DEVNULL)
    most = 0.0
    while child.poll() is None:
        most = max(most, disk_megabytes(build.recording))
        time.sleep(0.02)
    if child.returncode != 0:
        raise failure_of(record)
    return most


def churned_pairs(build: Build) -> int:
    """Returns the pairs that a recording of churn has from churn's own sites."""
    objects = json.loads(run(build.report("--json")).output)["objects"]
    return sum(
        site["allocations"]
        for site in objects
        if site["kind"] == "heap" and site["stack"][0]["function"] == "level1"
    )


def long_run(options: Options) -> None:
    """Measures the disk space that a very long run takes, meanwhile and afterwards.

    The peak varies severalfold from run to run, so one run says little about a build.
    """
    builds = options.builds
    peak_of = partial(most_disk_megabytes, program=churn(LONG_RUN_PAIRS))
    peaks = interleave(LONG_RUNS, builds, peak_of)

    left = [disk_megabytes(build.recording) for build in builds]
    lowest = [min(peaks[build]) for build in builds]
    highest = [max(peaks[build]) for build in builds]
    show("recorded", "{:,} pairs", [churned_pairs(build) for build in builds])
    show("they leave", "{:.1f} MB", left)
    show("the lowest peak", "{:.0f} MB of disk", lowest)
    show("the highest", "{:.0f} MB", highest)
