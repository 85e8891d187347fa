"""What a process costs that runs no new code. At ten times as many, peak memory may grow 1.5 times.

Set ZS_BENCH_BUILD=1 to add a clean build of zenscope itself, which takes several minutes."""

import json
import os
import shutil
import subprocess

from measure import ROOT, SCRATCH, ZENSCOPE, Command, peak_mib, table

FILE = "processes.trace"


def measure(command: Command) -> tuple[float, float, float]:
    """Peak MiB of `trace` and of `report`, and MiB of the file. The trace must be complete."""
    tracing = peak_mib([ZENSCOPE, "trace", "-o", FILE, "--", *command])
    reporting = peak_mib([ZENSCOPE, "report", FILE, "--format", "json", "-o", "summary.json"])
    summary = json.loads((SCRATCH / "summary.json").read_text())
    if summary["truncated"]:
        raise SystemExit(f"the trace is truncated: {summary['reasons']}")
    (SCRATCH / FILE).unlink()
    return tracing, reporting, summary["file_bytes"] / 2**20


def repeats() -> None:
    (SCRATCH / "one.c").write_text("int next(int x) { return x + 1; }\n")
    rows = []
    for command, times in (("/bin/true", 200), ("gcc -S one.c", 2)):
        few, many = (measure(["sh", "-c", f"for i in $(seq {count}); do {command}; done"])
                     for count in (times, 10 * times))
        rows += [[f"{tool}, {times} of {command}", f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}", "1.5"]
                 for tool, a, b in zip(("trace", "report"), few, many)]
    table("Peak memory in MiB", ["", "so many", "ten times as many", "ratio", "limit"], rows)


def own_build() -> None:
    tree = SCRATCH / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    subprocess.run(["git", "clone", "-q", ROOT, tree], check=True)
    figures = measure(["make", "-C", tree, "-j2"])
    shutil.rmtree(tree)
    table("A clean `make -j2` of zenscope, in MiB", ["trace", "report", "file", "limit"],
          [[*(f"{mib:.0f}" for mib in figures), "1024"]])


def main() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    repeats()
    if os.environ.get("ZS_BENCH_BUILD") == "1":
        own_build()


if __name__ == "__main__":
    main()
