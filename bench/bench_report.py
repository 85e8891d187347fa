#!/usr/bin/env python3
"""The time and memory of reports, and how their counts compare with callgrind's."""

import csv
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from measure import SCRATCH, ZENSCOPE, Command, compile_program, interleaved, peak_mib, run, table

ROUTINES = ("loop", "fib", "sort", "interp", "deflate", "matmul")
SCALE = 500
TRACE = SCRATCH / "report.trace"


def record(*command: str | int | Path) -> None:
    run([ZENSCOPE, "trace", "-o", TRACE, "--", *command])


def report(*options: str | int) -> Command:
    return [ZENSCOPE, "report", TRACE, *options]


def times(speed: Path) -> None:
    rows = []
    for routine in ROUTINES:
        record(speed, routine, SCALE)
        native, blocks = interleaved([[speed, routine, SCALE], report("--view", "blocks")])
        calls = run(report("--view", "calls"))
        rows.append([routine, f"{native:.2f} s", f"{blocks / native:.2f}", f"{calls / native:.1f}"])
    table(f"Time of a report over that of the native run, speed.c at scale {SCALE}",
          ["routine", "native", "blocks", "calls"], rows)


def memory(speed: Path) -> None:
    if not os.access("/usr/bin/time", os.X_OK):
        print("\nskipped the memory of reports: /usr/bin/time is not installed")
        return
    peaks = []
    for scale in (SCALE // 5, SCALE * 2):
        record(speed, "deflate", scale)
        peaks.append([peak_mib(report("--view", view)) for view in ("blocks", "calls")])
    table("Peak memory of a report on deflate", ["view", "short", "ten times as long", "ratio"],
          [[view, f"{short:.1f} MiB", f"{long:.1f} MiB", f"{long / short:.2f}"]
           for view, short, long in zip(("blocks", "calls"), *peaks)])


def callgrind_counts(command: Command) -> Counter[str]:
    output = SCRATCH / "callgrind.out"
    run(["valgrind", "--tool=callgrind", f"--callgrind-out-file={output}", "--compress-strings=no",
         "--compress-pos=no", "--separate-recs=1", "--show-below-main=yes", "--skip-plt=no", *command])
    counts: Counter[str] = Counter()
    function, is_call = "", False
    for line in output.read_text().splitlines():
        if line.startswith("fn="):
            function = line[3:]
        elif line[:1].isdigit() and not is_call:
            counts[function] += int(line.split()[1])
        is_call = line.startswith("calls=")
    return counts


def agreement(static: Path) -> None:
    if not shutil.which("valgrind"):
        print("\nskipped the comparison with callgrind: valgrind is not installed")
        return
    command: Command = [static, "deflate", 20]
    theirs = callgrind_counts(command)
    record(*command)
    words = [str(word) for word in report("--view", "functions", "--top", 12, "--format", "csv")]
    rows = csv.DictReader(subprocess.check_output(words, text=True).splitlines())
    ours = {row["function"]: int(row["instructions"]) for row in rows}
    table("Instructions for each function of a static speed.c, deflate at scale 20",
          ["function", "zenscope", "callgrind", "difference"],
          [[name, f"{count:,}", f"{theirs[name]:,}", f"{theirs[name] - count:+,}"]
           for name, count in ours.items()])


def main() -> None:
    agreement(compile_program("bench/workloads/speed.c", "-static", "-lz"))
    speed = compile_program("bench/workloads/speed.c", "-lz")
    times(speed)
    memory(speed)
    TRACE.unlink()


if __name__ == "__main__":
    main()
