"""What a placement plan costs, and what it gains on one node."""

import json
from pathlib import Path

from measuring import (
    Build,
    Command,
    Options,
    command,
    medians,
    printed_number,
    run,
    show,
)
from programs import CHURN_PAIRS, MEMORY_BOUND, RETAINED, churn


def plan_cost(options: Options) -> None:
    """Measures what a placement plan costs the blocks that are too small for it."""
    Path("plan.toml").write_text(
        """version = 1
        [[place]]
        sites = "main"
        min_size = "1MiB"
        action = "local"
        """
    )
    pairs = 3 * CHURN_PAIRS
    program = churn(pairs)
    planned = [under_plan(build, program) for build in options.builds]
    seconds = medians(options.runs, [program, *planned])

    added_ns = [(seconds[each] - seconds[program]) / pairs * 1e9 for each in planned]
    show("added to a pair that no rule can match", "{:.1f} ns", added_ns)


def under_plan(build: Build, program: Command) -> Command:
    return build.memprof("run", "--plan", "plan.toml", "--", *program.arguments)


def retain_gain(options: Options) -> None:
    """Measures what a generated `retain` plan saves, beside its finding's estimate."""
    build = options.builds[0]
    for scenario in ("same_size", "varying", "zeroed"):
        program = command(RETAINED, scenario)
        run(build.record(program))
        finding = json.loads(run(build.report("--json")).output)["findings"][0]
        run(build.report("--plan", "-o", "plan.toml"))

        planned = under_plan(build, program)
        seconds = medians(options.runs, [program, planned])
        saved = 1 - seconds[planned] / seconds[program]
        estimate = finding["gain"]["estimate"]
        print(f"  {scenario}: estimated {estimate:.0%}, saved {saved:.0%}", flush=True)


def huge_pages_gain(options: Options) -> None:
    """Measures what a `huge-pages` plan does for random reads of a large table."""
    Path("plan.toml").write_text(
        """version = 1
        [[place]]
        sites = "main"
        action = "huge-pages"
        """
    )
    program = command(MEMORY_BOUND, "steady")
    planned = under_plan(options.builds[0], program)
    seconds = medians(options.runs, [program, planned], printed_number)
    print(f"  {seconds[program]:.2f} s alone, {seconds[planned]:.2f} s under the plan")
