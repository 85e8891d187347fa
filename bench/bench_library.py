#!/usr/bin/env python3
"""The tracing library: a long loop against trap-flag stepping, and the cost of one capture."""

import statistics
import subprocess
from pathlib import Path

from measure import BUILD, ROOT, compile_program, table

TRIPS = 5_000_000
STEPPED_TRIPS = 50_000  # every step costs the same, and the full loop would take minutes


def seconds(program: Path, way: str, trips: int, runs: int) -> float:
    """The program fails unless its trace is complete and has the right length."""
    command = [str(program), way, str(trips)]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(runs))


def main() -> None:
    program = compile_program("bench/workloads/library_loop.c", f"-I{ROOT / 'include'}",
                              f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lzenscope")
    stepped = seconds(program, "step", STEPPED_TRIPS, 3) * TRIPS / STEPPED_TRIPS
    rows = [[f"step, scaled from {STEPPED_TRIPS:,} trips", f"{stepped:.1f} s", "1"]]
    for way, title in ("auto", "totals and blocks"), ("listed", "every instruction listed"):
        took = seconds(program, way, TRIPS, 9)
        rows.append([f"asmtest_trace_call_auto, {title}", f"{took * 1e3:.1f} ms",
                     f"{stepped / took:,.0f}"])
    table(f"A loop of {TRIPS:,} trips, helper start-up included",
          ["Way", "Time", "Times as fast"], rows)
    table("One capture of a five-instruction routine", ["Backend", "Time"],
          [[backend, f"{seconds(program, backend, 1, 9) * 1e3:.1f} ms"]
           for backend in ("recompile", "step", "ptrace")])


if __name__ == "__main__":
    main()
