"""What it costs `memreport` to read a recording."""

import subprocess
from pathlib import Path

from measuring import (
    Build,
    Command,
    Options,
    Outcome,
    command,
    disk_megabytes,
    interleave,
    medians,
    on_cores,
    run,
    show,
    wall_seconds,
)
from programs import CHURN_PAIRS, GENERATE, MANY_LIVE, MANY_STACKS, churn

REPORT_RUNS = 3
TIME_OPENING = Path(__file__).resolve().parent.parent / "tests/browser/time-opening.mjs"


def reading_time(options: Options) -> None:
    """Measures the time to report on the recordings that were made last."""
    reports = [build.report() for build in options.builds]
    peer = command("heaptrack_print", str(next(Path().glob("peer.*"))))
    seconds = medians(REPORT_RUNS, [peer, *reports])
    print(" reading")
    show("memreport", "{:.3f} s", [seconds[each] for each in reports])
    print(f"  heaptrack_print: {seconds[peer]:.3f} s")


def read_unfolded(builds: list[Build], program: Command) -> list[Outcome]:
    """Records every lifetime of a program, and returns each build's fastest report."""
    for build in builds:
        run(build.record(program, "--no-fold", "--source", "none"))
    outcomes = interleave(REPORT_RUNS, [build.report() for build in builds], run)
    return [min(outcomes[build.report()], key=wall_seconds) for build in builds]


def report_scaling(options: Options) -> None:
    """Measures how memreport's time and memory grow with a recording that is unfolded."""
    pairs = 10 * CHURN_PAIRS
    tenths = read_unfolded(options.builds, churn(pairs // 10))
    wholes = read_unfolded(options.builds, churn(pairs))
    growth = [whole.seconds / tenth.seconds for whole, tenth in zip(wholes, tenths)]
    show(f"{pairs:,} pairs take", "{:.1f} s", [each.seconds for each in wholes])
    show("and", "{:.0f} MB", [each.peak_resident_bytes / 1e6 for each in wholes])
    show("which is", "{:.1f} times as long as a tenth of them", growth)

    most_bytes = [0.0 for _ in options.builds]
    for blocks in (7_400_000, 14_000_000, 20_000_000):
        outcomes = read_unfolded(options.builds, command(MANY_LIVE, str(blocks)))
        for index, outcome in enumerate(outcomes):
            block_bytes = outcome.peak_resident_bytes / blocks
            most_bytes[index] = max(most_bytes[index], block_bytes)
    show("for each of 7 to 20 million live blocks, at most", "{:.0f} bytes", most_bytes)


def long_recordings(options: Options) -> None:
    """Measures memreport on one core, on synthetic runs of 256 threads on 8 nodes.

    Only this build is measured, since another may be unable to read what it generates.
    """
    build = options.builds[0]
    for samples in (10_000_000, 100_000_000):
        generate = (GENERATE, build.recording, "--samples", str(samples))
        run(Command(generate, build.recording))
        print(f"  {samples:,} samples, in {disk_megabytes(build.recording):.0f} MB")
        for flags in ([], ["--json", "--limit", "1000"], ["--html"]):
            outcome = run(on_cores(1, build.report(*flags)))
            rate = samples / outcome.seconds / 1e6
            megabytes = outcome.peak_resident_bytes / 1e6
            print(
                f"    {' '.join(flags) or 'text'}: {outcome.seconds:.1f} s,"
                f" {rate:.1f} million samples a second, {megabytes:.0f} MB",
                flush=True,
            )


def page_opening(options: Options) -> None:
    """Measures the page of a synthetic run of 256 threads on 8 nodes, in Chromium."""
    build = options.builds[0]
    run(Command((GENERATE, build.recording), build.recording))
    run(build.report("--html"))
    print(f"  the page has {Path('memreport.html').stat().st_size / 1e6:.1f} MB")
    for _ in range(REPORT_RUNS):
        print("  ", end="", flush=True)
        subprocess.run(["node", TIME_OPENING, "memreport.html"], check=True)


def many_stacks(options: Options) -> None:
    """Measures memreport's page of a program that allocates from a million stacks."""
    for build in options.builds:
        run(build.record(command(MANY_STACKS)))
    outcomes = [run(build.report("--html")) for build in options.builds]
    show("--html takes", "{:.1f} s", [each.seconds for each in outcomes])
    show("and", "{:.0f} MB", [each.peak_resident_bytes / 1e6 for each in outcomes])
