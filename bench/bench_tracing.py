"""What tracing costs: time and CPU time over native, size, replay, start-up, timers and memory.

ZS_BENCH_RUNS sets the runs behind each median. ZS_BENCH_PEERS=1 adds valgrind, which is slow."""

import json
import os
import statistics
import subprocess

import programs
from measure import (SCRATCH, ZENSCOPE, Command, compile_program, geometric_mean, interleaved,
                     machine, medians, peak_mib, run, table, wall_and_cpu)

ROUTINES = ["loop", "fib", "sort", "interp", "deflate", "matmul"]
SCALE = 500
RUNS = int(os.environ.get("ZS_BENCH_RUNS", 3))
WITH_PEERS = os.environ.get("ZS_BENCH_PEERS") == "1"

TRACE: Command = [ZENSCOPE, "trace", "-o", "bench.trace"]
REPORT: Command = [ZENSCOPE, "report", "bench.trace"]
CALLGRIND: Command = ["valgrind", "--tool=callgrind", "--trace-children=yes",
                      "--callgrind-out-file=/dev/null"]
# In each program, one that covers most of its run.
FUNCTIONS = {"lua": "lua_pcallk", "perl": "perl_run", "python3": "_PyEval_EvalFrameDefault",
             "sqlite3": "sqlite3_step", "gofmt": "main.processFile"}


def instructions() -> int:
    """Of the latest trace, which must be complete for its figures to mean anything."""
    summary = json.loads(subprocess.check_output(
        [ZENSCOPE, "report", SCRATCH / "bench.trace", "--format", "json"]))
    if summary["truncated"]:
        raise SystemExit(f"the trace is truncated: {summary['reasons']}")
    return int(summary["instructions"])


def compare(title: str, commands: dict[str, Command]) -> dict[str, tuple[float, ...]]:
    """Returns the traced time, the traced CPU time and the time to report, each over native."""
    rows = []
    ratios: dict[str, tuple[float, ...]] = {}
    for name, command in commands.items():
        rounds = [(*wall_and_cpu(command), *wall_and_cpu([*TRACE, "--", *command]), run(REPORT))
                  for _ in range(RUNS)]
        native, native_cpu, traced, traced_cpu, report = medians(rounds)
        count, size = instructions(), (SCRATCH / "bench.trace").stat().st_size
        ratios[name] = traced / native, traced_cpu / native_cpu, report / native
        rows.append([name, f"{native:.2f}", *(f"{ratio:.2f}" for ratio in ratios[name]),
                     f"{count / 1e9:.2f}", f"{8 * size / count:.3f}",
                     f"{run([*CALLGRIND, *command]) / native:.0f}" if WITH_PEERS else "-"])
    means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios.values())]
    table(title, ["", "native, s", "traced", "in CPU time", "report", "G instructions", "bits each",
                  "callgrind"], [*rows, ["geometric mean", "", *means, "", "", ""]])
    return ratios


def function_cost(commands: dict[str, Command]) -> float:
    rows, ratios = [], []
    for name, function in FUNCTIONS.items():
        whole, scoped = interleaved([[*TRACE, "--", *commands[name]],
                                     [*TRACE, "--function", function, "--", *commands[name]]], RUNS)
        ratios.append(scoped / whole)
        rows.append([name, function, f"{instructions() / 1e9:.2f}", f"{scoped / whole:.2f}"])
    table("--function, as time over a whole trace", ["", "function", "G instructions", "time"], rows)
    return geometric_mean(ratios)


def memory_cost(commands: dict[str, Command]) -> None:
    times = {name: interleaved([command, [*TRACE, "--memory", "--", *command]], RUNS)
             for name, command in commands.items()}
    table("--memory, as time over native", list(times),
          [[f"{traced / native:.1f}" for native, traced in times.values()]])


def many_processes() -> float:
    loop: Command = ["sh", "-c", "for i in $(seq 200); do /bin/true; done"]
    native, traced = interleaved([loop, [*TRACE, "--", *loop]], RUNS)
    return traced / native


def ticks_received() -> float:
    command = [*map(str, TRACE), "--", str(compile_program("bench/workloads/ticks.c"))]
    return statistics.median(
        float(subprocess.check_output(command, cwd=SCRATCH, stderr=subprocess.DEVNULL))
        for _ in range(RUNS))


def start_up() -> None:
    pin: Command = ["taskset", "-c", min(os.sched_getaffinity(0))]
    python: Command = ["/usr/bin/python3", "-c", "pass"]
    times = interleaved([[*pin, *python], [*pin, *TRACE, "--", *python],
                         [*pin, "valgrind", "--tool=none", *python]], RUNS)
    table("python3 -c pass on one core", ["native, s", "zenscope, s", "valgrind none, s", "ratio"],
          [[*(f"{seconds:.3f}" for seconds in times), f"{times[1] / times[2]:.2f}"]])


def memory(speed: Command) -> None:
    """fib and interp keep no data, so that the program's own memory does not hide ours."""
    rows = []
    for name in ("fib", "interp"):
        short, long = ([peak_mib([*TRACE, "--", *speed, name, scale]), peak_mib(REPORT)]
                       for scale in (SCALE // 2, SCALE * 5))
        rows += [[f"{tool}, {name}", f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}"]
                 for tool, a, b in zip(("trace", "report"), short, long)]
    table("Peak memory in MiB", ["", "short", "ten times as long", "ratio"], rows)


def main() -> None:
    print(f"Tracing on {machine()}")
    programs.prepare()
    commands = programs.commands()
    ratios = compare("Real programs, as time over native", commands)
    worst = max(ratios, key=lambda name: ratios[name][0])
    times, cpu_times, _ = zip(*ratios.values())
    table("In short", ["", "measured"], [
        ["geometric mean of real programs", f"{geometric_mean(times):.2f}"],
        ["the same in CPU time, all threads", f"{geometric_mean(cpu_times):.2f}"],
        [f"the worst one, {worst}", f"{ratios[worst][0]:.2f}"],
        ["a shell that runs /bin/true 200 times", f"{many_processes():.1f}"],
        ["--function, over a whole trace of the same run", f"{function_cost(commands):.2f}"],
        ["ticks of a 1 kHz timer that a busy program receives", f"{ticks_received():.1f}%"],
        ["report of a clang compile, over the native run", f"{ratios['clang -O2'][2]:.2f}"]])

    speed = compile_program("bench/workloads/speed.c", "-lz")
    routines: dict[str, Command] = {name: [speed, name, SCALE] for name in ROUTINES}
    compare(f"speed.c at scale {SCALE}, as time over native", routines)
    memory_cost(routines)
    memory([speed])
    if WITH_PEERS:
        start_up()
    (SCRATCH / "bench.trace").unlink()


if __name__ == "__main__":
    main()
