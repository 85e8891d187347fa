#!/usr/bin/env python3
"""What counting costs: one library read, a whole command, and each call under --function."""

import json
import shutil
import subprocess

import measure

EVENTS = ["task-clock", "page-faults", "{task-clock,page-faults,minor-faults}",
          "{cycles,instructions}"]
SOFTWARE = "task-clock,page-faults"


def reads() -> None:
    program = measure.compile_program(
        "bench/counter_read.c", f"-I{measure.ROOT / 'include'}", f"-L{measure.BUILD}",
        f"-Wl,-rpath,{measure.BUILD}", "-lzenscope")
    rows = []
    for events in EVENTS:
        result = subprocess.run([program, events], capture_output=True, text=True, check=False)
        if result.returncode:
            rows.append([events, "-", "-", result.stderr.strip()])
            continue
        library, bare = map(float, result.stdout.split())
        rows.append([events, f"{library:.0f}", f"{bare:.0f}", f"{100 * (library / bare - 1):+.1f}%"])
    measure.table("One read, in nanoseconds (median of 4,001 interleaved rounds of 100)",
                  ["events", "zs_counters_read", "read()", "difference"], rows)


def commands() -> None:
    tools: dict[str, measure.Command] = {
        "zenscope count": [measure.ZENSCOPE, "count", "-e", SOFTWARE, "--", "true"]}
    if shutil.which("perf"):
        tools["perf stat"] = ["perf", "stat", "-e", SOFTWARE, "--", "true"]
    seconds = measure.interleaved(list(tools.values()), runs=21)
    measure.table("Counting `true`, in milliseconds", ["tool", "wall time"],
                  [[name, f"{1000 * time:.1f}"] for name, time in zip(tools, seconds)])


def calls() -> None:
    result = subprocess.run(
        [measure.ZENSCOPE, "count", "-e", SOFTWARE, "--format", "json", "--function", "getppid",
         "--", "python3", "-c", "import os\nfor _ in range(5000): os.getppid()"],
        capture_output=True, text=True, check=True)
    counted = json.loads(result.stderr)
    inside = counted["counters"][0]["value"] / counted["calls"] / 1000
    measure.table("count --function on a function that does next to nothing, in microseconds a call",
                  ["task-clock inside the call", "wall time inside the call"],
                  [[f"{inside:.0f}", f"{1e6 * counted['seconds_in_calls'] / counted['calls']:.0f}"]])


if __name__ == "__main__":
    reads()
    commands()
    calls()
