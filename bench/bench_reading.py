#!/usr/bin/env python3
"""Reading whole traces in order: `diff --view calls`, and the example client of the library."""

import json
import resource
import subprocess
from pathlib import Path

from measure import BUILD, ROOT, SCRATCH, ZENSCOPE, Command, compile_program, peak_mib, run, table

WORDS = """
import sys
counts = {}
for number in range(int(sys.argv[1])):
    word = str(number % 5000)
    counts[word] = counts.get(word, 0) + 1
"""


def record(name: str, *command: str | int | Path) -> tuple[Path, int]:
    """The trace, and its instructions."""
    trace = SCRATCH / name
    run([ZENSCOPE, "trace", "-o", trace, "--", *command])
    summary = subprocess.check_output([ZENSCOPE, "report", trace, "--format", "json"])
    return trace, json.loads(summary)["instructions"]


def cost(command: Command) -> tuple[float, float]:
    """CPU seconds, and peak MiB."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = peak_mib(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak


def partings() -> None:
    """Python seeds its hashes anew in each run, so the two part in many of their look-ups."""
    rows = []
    for trips in 40_000, 400_000:
        (first, instructions), (second, _) = (
            record(name, "/usr/bin/python3", "-S", "-c", WORDS, trips) for name in ("a.trace", "b.trace"))
        seconds, peak = cost([ZENSCOPE, "diff", first, second, "--view", "calls"])
        rows.append([f"{instructions / 1e6:,.0f} M", f"{seconds:.1f} s",
                     f"{seconds / instructions * 1e9:.1f} ns", f"{peak:.0f} MiB"])
        first.unlink()
        second.unlink()
    table("diff --view calls on two runs of python3",
          ["instructions in each", "CPU", "for each instruction", "peak memory"], rows)


def example() -> None:
    client = compile_program("examples/fetch_breaks.c", f"-I{ROOT / 'include'}", f"-L{BUILD}",
                             f"-Wl,-rpath,{BUILD}", "-lzenscope")
    speed = compile_program("bench/workloads/speed.c", "-lz")
    programs: dict[str, Command] = {name: [speed, name, 100] for name in ("fib", "sort", "deflate")}
    programs["python3"] = ["/usr/bin/python3", "-S", "-c", WORDS, 300_000]
    rows = []
    for name, command in programs.items():
        trace, instructions = record("a.trace", *command)
        seconds, _ = cost([client, trace])
        rows.append([name, f"{instructions / 1e6:,.0f} M", f"{instructions / 1e6 / seconds:,.0f} M"])
        trace.unlink()
    table("examples/fetch_breaks.c", ["program", "instructions", "for each CPU second"], rows)


if __name__ == "__main__":
    partings()
    example()
