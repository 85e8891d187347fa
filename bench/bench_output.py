#!/usr/bin/env python3
"""How fast tables stream, and the cost and size of the page and the exports for a compiler."""

import json
import os
import shutil
import subprocess

from measure import ROOT, SCRATCH, ZENSCOPE, interleaved, machine, run, table

ROWS = 10_000_000

# Appended to the page: the time from the start of loading until it is drawn and laid out.
STOPWATCH = """<script>
queueMicrotask(() => {
  document.body.getBoundingClientRect();
  document.body.textContent = `drawn in ${Math.round(performance.now())} ms`;
});
</script>"""


def browser_milliseconds(chromium: str, page: str) -> int:
    timed = SCRATCH / "timed.html"
    timed.write_text(page + STOPWATCH)
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, "--headless", "--disable-gpu", "--disable-background-networking",
               "--disable-component-update", *sandbox, f"--user-data-dir={SCRATCH}/chromium",
               "--dump-dom", timed.as_uri()]
    times = []
    for _ in range(3):
        dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        times.append(int(dom.split("drawn in ")[1].split()[0]))
    return sorted(times)[1]


def main() -> None:
    trace = SCRATCH / "compiler.trace"
    source = ROOT / "bench/workloads/speed.c"
    run([ZENSCOPE, "trace", "-o", trace, "--", "gcc", "-O2", "-c", source, "-o", "/dev/null"])
    run([ZENSCOPE, "report", trace, "--format", "json", "-o", "summary.json"])
    instructions = json.loads((SCRATCH / "summary.json").read_text())["instructions"]

    formats = ["html", "callgrind", "folded", "perfetto"]
    times = interleaved([[ZENSCOPE, "report", trace, "--format", f, "-o", f"compiler.{f}"]
                         for f in formats])
    sizes = [(SCRATCH / f"compiler.{f}").stat().st_size for f in formats]
    table(f"A trace of gcc -O2, {instructions:,} instructions; {machine()}",
          ["format", "seconds", "MB"],
          [[f, f"{t:.2f}", f"{size / 1e6:.1f}"] for f, t, size in zip(formats, times, sizes)])
    if chromium := shutil.which("chromium"):
        drawn = browser_milliseconds(chromium, (SCRATCH / "compiler.html").read_text())
        print(f"\nHeadless Chromium loads and lays out the page in {drawn} ms.")
    else:
        print("\nThe page was not timed in a browser: chromium is not installed.")

    formats = ["text", "json", "csv"]
    times = interleaved([[ZENSCOPE, "report", trace, "--view", "insns", "--thread", 1,
                          "--last", ROWS, "--top", ROWS, "--format", f] for f in formats])
    table(f"The insns view, {ROWS:,} rows", ["format", "million rows/s"],
          [[f, f"{ROWS / t / 1e6:.1f}"] for f, t in zip(formats, times)])


if __name__ == "__main__":
    main()
