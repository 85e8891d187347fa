#!/usr/bin/env python3
"""The pipeline model: its hypotheses, its error on ordinary routines, its cost, and experiments.

    bench/bench_model.py BUILD_DIR [PART...]    calibration, hypotheses, tuning, held-out, programs,
                                                roofline, cost, experiment
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from measure import ROOT, SCRATCH, ZENSCOPE, Command, compile_program, machine, run, table

TRIALS = 20


class Answer(NamedTuple):
    keys: dict[str, Any]
    seconds: float
    peak_mib: float


def ask(verb: str, *arguments: str | int | os.PathLike[str]) -> Answer:
    result = SCRATCH / "result.json"
    command = [str(word) for word in (ZENSCOPE, verb, "--format", "json", "-o", result, *arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Answer(json.loads(result.read_text()), time.perf_counter() - start, usage.ru_maxrss / 1024)


def model(program: os.PathLike[str], routine: str, *arguments: str | int) -> Answer:
    return ask("topdown", "--model", "--function", f"work_{routine}", "--", program, routine,
               *arguments)


def fit(name: str, keys: dict[str, Any]) -> list[str]:
    return [name, keys["hypothesis"], f"{keys['timed_cycles'] / 1e6:.0f}",
            f"{keys['modelled_cycles'] / 1e6:.0f}", f"{keys['model_error_percent']:+.1f}%"]


FIT = ["routine", "hypothesis", "timed Mcycles", "modelled", "error"]


def calibration() -> None:
    answer = ask("calibrate", "--force")
    table(f"Calibration on {machine()}", ["seconds", "peak MiB"],
          [[f"{answer.seconds:.1f}", f"{answer.peak_mib:.0f}"]])


def hypotheses() -> None:
    program = compile_program("bench/workloads/bottlenecks.c")
    cases = [["memory"], ["memory", "16K"], ["core"], ["frontend"], ["speculation"], ["retiring"]]
    table("Hypotheses for bottlenecks.c", FIT,
          [fit(" ".join(case), model(program, *case).keys) for case in cases])


def error_table(what: str, results: dict[str, dict[str, Any]]) -> None:
    sizes = [abs(keys["model_error_percent"]) for keys in results.values()]
    table(f"Model error on {what}", FIT,
          [*(fit(name, keys) for name, keys in results.items()),
           ["median, without sign", "", "", "", f"{statistics.median(sizes):.1f}%"],
           ["worst", "", "", "", f"{max(sizes):.1f}%"]])


def errors(wanted: str) -> None:
    folder = ROOT / "bench/workloads/ordinary"
    program = compile_program(str(folder / "ordinary.c"), folder / "tuning.c",
                              folder / "more_tuning.c", folder / "held_out.c", "-lm")
    listed = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    names = [name for name, kind in map(str.split, listed.splitlines()) if kind == wanted]
    error_table(f"the {wanted} routines", {name: model(program, name).keys for name in names})


def programs() -> None:
    text = SCRATCH / "headers.txt"
    text.write_bytes(b"".join(map(Path.read_bytes, sorted(Path("/usr/include").glob("*.h"))))[:2000000])
    commands: dict[str, Command] = {
        "gzip": ["gzip", "-c", text],
        "xz": ["xz", "-c", "-1", text],
        "sort": ["sort", "--parallel=1", text, text, text, text],
        "sed": ["sed", "-E", r"s/([a-z]+)_([a-z]+)/\2\1/g", text],
        "perl": ["perl", "-ne", r"$seen{lc $1}++ while /(\w+)/g", text],
        "python": [sys.executable, "-S", "-c", "sorted(str(i * i % 1009) for i in range(500000))"],
    }
    error_table("whole programs",
                {name: ask("topdown", "--model", "--", *command).keys for name, command in commands.items()})


def roofline() -> None:
    program = compile_program("bench/workloads/roofs.c", "-O3", "-march=native")
    rows = []
    for name, kib in [("compute", 1), ("triad", 8), ("triad", 128), ("triad", 1024), ("triad", 131072),
                      ("dot", 131072)]:
        keys = ask("roofline", "--function", f"work_{name}", "--", program, name, kib).keys
        rows.append([name, f"{kib:,}", keys["bound"], f"{keys['gflops']}", f"{keys['percent_of_roof']:.0f}%"])
    table("Kernels of roofs.c", ["kernel", "KiB in each array", "bound", "GFLOP/s", "of its roof"], rows)


def cost() -> None:
    program = compile_program("bench/workloads/speed.c", "-lz")
    rows = []
    for routine in ["loop", "fib", "sort", "interp", "deflate", "matmul"]:
        probe: Command = [program, routine, 500]
        answer = model(program, routine, round(500 / run(probe)))
        rows.append([routine, f"{answer.keys['seconds']:.2f}", f"{answer.seconds:.1f}",
                     f"{answer.peak_mib:.0f}", f"{answer.keys['model_error_percent']:+.1f}%"])
    table("topdown --model on about one second of speed.c",
          ["routine", "native s", "answer s", "peak MiB", "error"], rows)


def experiment() -> None:
    program = compile_program("bench/workloads/speed.c", "-lz")
    rows = []
    scopes: list[list[str]] = [[], ["--function", "work_loop"]]
    for scope in scopes:
        found = [sum(ask("experiment", "--vary", f"n={values}", *scope, "--", program, "loop",
                         "{n}").keys["conclusive"] for _ in range(TRIALS))
                 for values in ["20,20", "20,22"]]
        rows.append([" ".join(scope) or "the whole command", *map(str, found)])
    table(f"Conclusive experiments of {TRIALS}", ["timing", "identical", "10% more work"], rows)


def main() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    os.environ["ZENSCOPE_CALIBRATION"] = str(SCRATCH / "calibration.json")
    parts = {"calibration": calibration, "hypotheses": hypotheses,
             "tuning": lambda: errors("tuning"), "held-out": lambda: errors("held-out"),
             "programs": programs, "roofline": roofline, "cost": cost, "experiment": experiment}
    for name in sys.argv[2:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
