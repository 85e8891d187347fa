#!/usr/bin/env python3
"""What recording every data address costs, in time and in room."""

import json
import subprocess

from measure import SCRATCH, ZENSCOPE, compile_program, geometric_mean, interleaved, table

ROUTINES = "loop", "fib", "sort", "interp", "deflate", "matmul"
SCALE = 500


def main() -> None:
    speed = compile_program("bench/workloads/speed.c", "-lz")
    trace = SCRATCH / "addresses.trace"
    rows, ratios = [], []
    for routine in ROUTINES:
        native, traced = interleaved([
            [speed, routine, SCALE],
            [ZENSCOPE, "trace", "--memory", "-o", trace, "--", speed, routine, SCALE]])
        summary = json.loads(subprocess.check_output([ZENSCOPE, "report", trace, "--format", "json"]))
        if summary["truncated"]:
            raise SystemExit(f"the trace of {routine} is truncated: {summary['reasons']}")
        ratios.append(traced / native)
        bits = 8 * trace.stat().st_size / summary["instructions"]
        rows.append([routine, f"{ratios[-1]:.1f}", f"{bits:.3f}"])
    trace.unlink()
    table(f"trace --memory on speed.c at scale {SCALE}",
          ["Routine", "Times native", "Bits per instruction"],
          [*rows, ["geometric mean", f"{geometric_mean(ratios):.1f}", ""]])


if __name__ == "__main__":
    main()
