"""What the benchmarks share: building workloads, interleaved timing, and printing tables."""

import math
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build").resolve()
ZENSCOPE = BUILD / "zenscope"
SCRATCH = BUILD / "bench"

Command = Sequence[str | int | Path]


def compile_program(source: str, *flags: str | Path) -> Path:
    """Builds a C file, named from the project's root, and returns the program."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    program = SCRATCH / Path(source).stem
    subprocess.run(["gcc", "-O2", "-g", ROOT / source, "-o", program, *flags], check=True)
    return program


def run(command: Command) -> float:
    """Runs a command in the scratch folder, without its output, and returns its wall time."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], cwd=SCRATCH, check=True,
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def wall_and_cpu(command: Command) -> tuple[float, float]:
    """As run(), with the CPU time of all the command's threads and children beside it."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall = run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peak_mib(command: Command) -> float:
    """Through time(1)'s own small process: a child of ours would count our memory as its own."""
    run(["/usr/bin/time", "-o", "peak", "-f", "%M", *command])
    return int((SCRATCH / "peak").read_text()) / 1024


def medians(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Of each column."""
    return [statistics.median(times) for times in zip(*rounds)]


def interleaved(commands: Sequence[Command], runs: int = 3) -> list[float]:
    """The median seconds of each command. They take turns, so that drift hits all alike."""
    return medians([[run(command) for command in commands] for _ in range(runs)])


def geometric_mean(values: Sequence[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    return (f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}), "
            f"{len(os.sched_getaffinity(0))} cores, Linux {os.uname().release}")


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a Markdown table that also lines up in a terminal."""
    widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
    print(f"\n{title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")
    sys.stdout.flush()
