"""Runs commands in turn, and prints what they came to."""

import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ENVIRONMENT = os.environ | {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}

Subject = TypeVar("Subject")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Command:
    """A command line, with the folder that must be deleted before each run of it."""

    arguments: tuple[str, ...]
    recording: str | None = None


def command(*arguments: str) -> Command:
    return Command(arguments)


@dataclass(frozen=True)
class Build:
    """The three binaries of one build of memprof."""

    folder: Path
    recording: str
    """Where it records. One build may be unable to read another's recordings."""

    def memprof(self, *arguments: str) -> Command:
        return command(str(self.folder / "memprof"), *arguments)

    def record(self, program: Command, *flags: str) -> Command:
        record = self.memprof("record", "--quiet", "-o", self.recording, *flags, "--")
        return Command(record.arguments + program.arguments, self.recording)

    def preload(self, program: Command) -> Command:
        library = self.folder / "libmemprof.so"
        return command("env", f"LD_PRELOAD={library}", *program.arguments)

    def report(self, *flags: str) -> Command:
        return command(str(self.folder / "memreport"), *flags, self.recording)


@dataclass(frozen=True)
class Options:
    """What every part of the benchmark is given."""

    runs: int
    builds: list[Build]
    """This build, and then the one that it is compared against, if there is one."""


@dataclass(frozen=True)
class Outcome:
    """What one run of a command came to."""

    seconds: float
    peak_resident_bytes: int
    output: str


def run(to_run: Command) -> Outcome:
    delete_recording(to_run)
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            to_run.arguments, stdout=output, stderr=subprocess.DEVNULL, env=ENVIRONMENT
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status != 0:
            raise failure_of(to_run)

        output.seek(0)
        printed = output.read().decode(errors="replace")
        return Outcome(seconds, usage.ru_maxrss * 1024, printed)


def delete_recording(to_run: Command) -> None:
    if to_run.recording is not None:
        # It may not exist yet, and the first release's recorder may still be deleting its own files.
        shutil.rmtree(to_run.recording, ignore_errors=True)


def failure_of(failed: Command) -> SystemExit:
    line = " ".join(failed.arguments)
    return SystemExit(f"{line} failed; run it by itself to see why")


def interleave(
    rounds: int, subjects: list[Subject], trial: Callable[[Subject], Result]
) -> dict[Subject, list[Result]]:
    """Tries every subject once in each of several rounds, in a new order each time."""
    results: dict[Subject, list[Result]] = {each: [] for each in subjects}
    for _ in range(rounds):
        for each in random.sample(subjects, len(subjects)):
            results[each].append(trial(each))
    return results


def wall_seconds(outcome: Outcome) -> float:
    return outcome.seconds


def printed_number(outcome: Outcome) -> float:
    return float(outcome.output)


def medians(
    runs: int,
    commands: list[Command],
    measure: Callable[[Outcome], float] = wall_seconds,
) -> dict[Command, float]:
    """Runs the commands interleaved, and returns the median of a measure of each."""
    return {
        each: statistics.median(map(measure, outcomes))
        for each, outcomes in interleave(runs, commands, run).items()
    }


def summaries(
    runs: int,
    commands: list[Command],
    measure: Callable[[Outcome], float] = wall_seconds,
) -> Iterator[dict[Command, float]]:
    """Gives the medians and then the least of the same runs, printing a heading for each.

    A shared machine can be slow for minutes on end, which the fastest runs escape.
    """
    outcomes = interleave(runs, commands, run)
    measures = {each: list(map(measure, outcomes[each])) for each in commands}
    print(" medians")
    yield {each: statistics.median(measures[each]) for each in commands}
    print(" fastest runs")
    yield {each: min(measures[each]) for each in commands}


def show(label: str, template: str, figures: list[float]) -> None:
    """Prints this build's figure. If there is another's, it adds that and their ratio."""
    line = f"  {label}: {template.format(figures[0])}"
    if len(figures) == 2:
        ours, theirs = figures
        line += f", against {template.format(theirs)}"
        # A cost that is lost in the noise can come out as nothing, or less.
        if ours > 0 and theirs > 0:
            line += f", ratio {ours / theirs:.2f}"
        else:
            line += ", no ratio"
    print(line, flush=True)


def disk_megabytes(folder: str) -> float:
    try:
        return sum(file.stat().st_blocks * 512 for file in os.scandir(folder)) / 1e6
    except FileNotFoundError:
        # The recorder has yet to make the folder, or has just deleted a file in it.
        return 0


def on_cores(count: int, program: Command) -> Command:
    cores = sorted(os.sched_getaffinity(0))[:count]
    taskset = ("taskset", "--cpu-list", ",".join(map(str, cores)))
    return Command(taskset + program.arguments, program.recording)
