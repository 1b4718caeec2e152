"""What recording costs the program."""

import csv
import io
import statistics
from collections.abc import Callable
from pathlib import Path

from measuring import (
    Build,
    Command,
    Options,
    command,
    interleave,
    medians,
    printed_number,
    run,
    show,
    summaries,
)
from programs import (
    CHURN_PAIRS,
    MEMORY_BOUND,
    SHORT_THREADS,
    WORKLOADS,
    churn,
    compiler,
    heaptrack,
)
from reading import reading_time

LONG_SECONDS = 120
LONG_RUNS = 3


def recorded_pairs(build: Build) -> int:
    table = run(build.report("--csv", "--kind", "heap")).output
    return sum(int(row["allocations"]) for row in csv.DictReader(io.StringIO(table)))


def allocation_cost(make_program: Callable[[], Command], options: Options) -> None:
    """Measures the time that is added to each pair, and the time to read the result."""
    program = make_program()
    peer = heaptrack(program)
    whole = [build.record(program) for build in options.builds]
    filtered = [build.record(program, "--min-size", "4096") for build in options.builds]
    run(whole[0])
    pairs = recorded_pairs(options.builds[0])

    for seconds in summaries(options.runs, [program, peer, *whole, *filtered]):
        alone = seconds[program]
        added_ns = {each: (seconds[each] - alone) / pairs * 1e9 for each in seconds}
        print(f"  {pairs:,} pairs take {alone:.2f} s alone")
        print(
            f"  heaptrack: {seconds[peer]:.2f} s, {added_ns[peer]:.0f} ns added to each"
        )
        show("memprof", "{:.2f} s", [seconds[each] for each in whole])
        show("added to each pair", "{:.0f} ns", [added_ns[each] for each in whole])
        times_more = [added_ns[peer] / added_ns[each] for each in whole]
        show("heaptrack adds", "{:.1f} times that", times_more)

        slowdowns = [seconds[each] / alone - 1 for each in filtered]
        show("--min-size 4096 adds", "{:.1f} ns", [added_ns[each] for each in filtered])
        show("--min-size 4096 adds", "{:+.1%}", slowdowns)

    # The last of the shuffled runs may have been a filtered one.
    for record in whole:
        run(record)
    reading_time(options)


def min_size_cost(make_program: Callable[[], Command], options: Options) -> None:
    """Measures the parts of what `--min-size 4096` costs, by adding one at a time."""
    build = options.builds[0]
    program = make_program()
    nothing = command("/bin/true")
    flags = ("--min-size", "4096")
    start_up = build.record(nothing, *flags)
    hooks = build.record(program, *flags, "--source", "none")
    timer = build.record(program, *flags, "--faults", "off")
    faults = build.record(program, *flags)
    # These differences are small, so they need more runs.
    commands = [program, nothing, start_up, hooks, timer, faults]
    for seconds in summaries(3 * options.runs, commands):
        start_up_seconds = seconds[start_up] - seconds[nothing]
        parts = {
            "start-up and exit": start_up_seconds,
            "the hooks": seconds[hooks] - seconds[program] - start_up_seconds,
            "timer samples, and naming them": seconds[timer] - seconds[hooks],
            "page faults": seconds[faults] - seconds[timer],
            "in all": seconds[faults] - seconds[program],
        }
        for name, added in parts.items():
            print(f"  {name}: {added / seconds[program]:+.1%}", flush=True)


def thread_scaling(options: Options) -> None:
    """Measures the CPU time that the library adds to each pair, on one thread and two."""
    one_thread = churn(threads=1)
    two_threads = churn(threads=2)

    def lifetimes_only(build: Build, program: Command) -> Command:
        return build.record(program, "--source", "none")

    commands = [one_thread, two_threads]
    for build in options.builds:
        commands.append(lifetimes_only(build, one_thread))
        commands.append(lifetimes_only(build, two_threads))
    cpu_seconds = medians(options.runs, commands, printed_number)

    def added_ns(build: Build, program: Command) -> float:
        added = cpu_seconds[lifetimes_only(build, program)] - cpu_seconds[program]
        return added / CHURN_PAIRS * 1e9

    on_one = [added_ns(build, one_thread) for build in options.builds]
    on_two = [added_ns(build, two_threads) for build in options.builds]
    growth = [two / one for one, two in zip(on_one, on_two)]
    show("CPU time added to each pair on one thread", "{:.0f} ns", on_one)
    show("on two threads", "{:.0f} ns", on_two)
    show("two over one", "{:.2f} times", growth)


def memory_bound_cost(options: Options) -> None:
    """Measures what sampling costs a program that hardly allocates."""
    # These differences are small, so they need more runs.
    runs = 3 * options.runs

    steady = command(MEMORY_BOUND, "steady")
    recorded = [build.record(steady) for build in options.builds]
    for seconds in summaries(runs, [steady, *recorded], printed_number):
        slowdowns = [seconds[each] / seconds[steady] - 1 for each in recorded]
        show(
            "once its pages are touched",
            "{:.3f} s",
            [seconds[each] for each in recorded],
        )
        show("which adds", "{:+.1%}", slowdowns)

    touch = command(MEMORY_BOUND, "touch")
    recorded = [build.record(touch) for build in options.builds]
    for microseconds in summaries(runs, [touch, *recorded], printed_number):
        print(f"  a fault alone: {microseconds[touch]:.2f} µs")
        show("a fault", "{:.2f} µs", [microseconds[each] for each in recorded])


def long_memory_bound_cost(options: Options) -> None:
    """Measures the same over two minutes, in which the recorder lowers its rate."""
    seconds = printed_number(run(command(MEMORY_BOUND, "steady")))
    program = command(MEMORY_BOUND, "steady", str(round(LONG_SECONDS / seconds)))
    recorded = [build.record(program) for build in options.builds]
    outcomes = interleave(LONG_RUNS, [program, *recorded], run)
    times = {each: sorted(map(printed_number, outcomes[each])) for each in outcomes}

    alone = statistics.median(times[program])
    slowdowns = [statistics.median(times[each]) / alone - 1 for each in recorded]
    print(f"  alone: {times[program][0]:.1f} to {times[program][-1]:.1f} s")
    show("recorded, at best", "{:.1f} s", [times[each][0] for each in recorded])
    show("recording adds, by the medians", "{:+.1%}", slowdowns)


def paused_redis_cost(options: Options) -> None:
    """Measures what leaving memprof in a busy server costs, until it is asked to sample."""
    load = str(WORKLOADS / "redis_load")
    server = command("redis-server")

    def under_load(server: Command) -> Command:
        return Command((load, *server.arguments), server.recording)

    alone = under_load(server)
    paused = [
        under_load(build.record(server, "--paused", "--min-size", "4096"))
        for build in options.builds
    ]
    # These differences are small, so they need more runs.
    for seconds in summaries(5 * options.runs, [alone, *paused], printed_number):
        slowdowns = [seconds[each] / seconds[alone] - 1 for each in paused]
        print(f"  the server's CPU time alone: {seconds[alone]:.2f} s")
        show("memprof adds", "{:+.1%}", slowdowns)


def start_up_cost(options: Options) -> None:
    """Measures the time to profile a program that does nothing."""
    program = command("/bin/true")
    peer = heaptrack(program)
    preloaded = [build.preload(program) for build in options.builds]
    recorded = [build.record(program) for build in options.builds]
    seconds = medians(4 * options.runs, [program, peer, *preloaded, *recorded])

    print(f"  `true` alone: {1e3 * seconds[program]:.0f} ms")
    print(f"  under heaptrack: {1e3 * seconds[peer]:.0f} ms")
    show("preloaded", "{:.1f} ms", [1e3 * seconds[each] for each in preloaded])
    show("under `record`", "{:.1f} ms", [1e3 * seconds[each] for each in recorded])


def resident_megabytes(timed: Command) -> float:
    """Runs a command that ends by printing its peak resident size in KiB."""
    return int(run(timed).output.split()[-1]) * 1024 / 1e6


def footprint(options: Options) -> None:
    """Measures the memory that is added to a program, and the size of the raw log."""
    programs = {
        "churn": churn(),
        "cc1plus": compiler(),
        "10,000 threads": command(SHORT_THREADS),
    }
    # Inside `record`, this measures the program and not the recorder.
    measure = ("/usr/bin/time", "-o", "/dev/stdout", "-a", "-f", "%M")
    for name, program in programs.items():
        timed = command(*measure, *program.arguments)
        alone = resident_megabytes(timed)
        profiled = [resident_megabytes(build.record(timed)) for build in options.builds]
        show(f"added to {name}", "{:.1f} MB", [each - alone for each in profiled])

    events = 2 * CHURN_PAIRS
    event_bytes = []
    for build in options.builds:
        run(build.record(churn(), "--no-fold"))
        event_bytes.append(Path(build.recording, "lifetimes").stat().st_size / events)
    show("raw log on churn", "{:.1f} bytes an event", event_bytes)
