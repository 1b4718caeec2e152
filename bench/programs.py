"""The programs that are measured."""

import os
from pathlib import Path

from measuring import Command, command, run

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
WORKLOADS = ROOT / "tests" / "workloads"
CHURN = str(TARGET / "programs" / "churn")
LOADS = str(TARGET / "programs" / "loads")
MANY_LIVE = str(TARGET / "programs" / "many_live")
MANY_STACKS = str(TARGET / "programs" / "many_stacks")
MEMORY_BOUND = str(TARGET / "programs" / "memory_bound")
RETAINED = str(TARGET / "programs" / "retained")
SHORT_THREADS = str(TARGET / "programs" / "hazards" / "short_threads")
GENERATE = str(TARGET / "release" / "examples" / "generate")
SERVE = str(TARGET / "release" / "examples" / "serve")

CHURN_PAIRS = 20_480_000


def churn(pairs: int = CHURN_PAIRS, threads: int = 1) -> Command:
    return command(CHURN, str(pairs), str(threads))


def python() -> Command:
    return command("/usr/bin/python3", str(WORKLOADS / "round_trips.py"))


def sqlite() -> Command:
    return command("sqlite3", ":memory:", f".read {WORKLOADS / 'index.sql'}")


def compiler() -> Command:
    run(command("g++", "-E", "-o", "input.ii", str(WORKLOADS / "templates.cpp")))
    cc1plus = run(command("g++", "-print-prog-name=cc1plus")).output.strip()
    return command(cc1plus, "-quiet", "-fpreprocessed", "input.ii", "-o", "/dev/null")


def heaptrack(program: Command) -> Command:
    return command("heaptrack", "-o", "peer", *program.arguments)
