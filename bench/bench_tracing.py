"""What tracing costs: time over native, beside callgrind; start-up; size; replay; memory.

Set ZS_BENCH_PEERS=0 to leave out callgrind, which takes most of the time."""

import json
import os
import random
import subprocess

from measure import (SCRATCH, ZENSCOPE, Command, compile_program, geometric_mean, interleaved,
                     machine, peak_mib, run, table)

ROUTINES = ["loop", "fib", "sort", "interp", "deflate", "matmul"]
SCALE = 500
RUNS = 5
WITH_PEERS = os.environ.get("ZS_BENCH_PEERS") != "0"

TRACE: Command = [ZENSCOPE, "trace", "-o", "bench.trace"]
BLOCKS: Command = [ZENSCOPE, "report", "bench.trace", "--view", "blocks", "--format", "csv"]
CALLGRIND: Command = ["valgrind", "--tool=callgrind", "--trace-children=yes",
                      "--callgrind-out-file=/dev/null"]

PYTHON = """
import json, re
words = open("text").read(6_000_000).split()
counts = {}
for word in words:
    counts[word] = counts.get(word, 0) + len(re.sub("[aeiou]", "", word))
print(len(json.dumps(sorted(counts.items()))))
"""

SQL = """
create table t(a, b);
with n(i) as (select 1 union all select i + 1 from n where i < 600000)
  insert into t select i * 7919 % 100003, printf('%x', i * i) from n;
create index by_a on t(a);
select count(*), max(n) from (select count(distinct b) n from t group by a % 1000);
"""

CXX = """
#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <vector>
std::string top(std::istream &in) {
    std::map<std::string, int> counts;
    for (std::string word; in >> word;) counts[word]++;
    std::vector<std::pair<std::string, int>> all(counts.begin(), counts.end());
    std::stable_sort(all.begin(), all.end(), [](auto &a, auto &b) { return a.second > b.second; });
    std::ostringstream out;
    for (auto &[word, n] : all) out << word << ' ' << n << '\\n';
    return out.str();
}
"""


def real_programs() -> dict[str, Command]:
    """Each runs for about a second."""
    seeded = random.Random(1)
    words = ["".join(seeded.choices("etaoinshrdlucmfw", k=seeded.randint(2, 9))) for _ in range(20000)]
    picks = seeded.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=4_000_000)
    lines = [" ".join(picks[i:i + 4]) + "\n" for i in range(0, len(picks), 4)]
    (SCRATCH / "text").write_text("".join(lines))
    (SCRATCH / "half").write_text("".join(lines[:len(lines) // 2]))
    (SCRATCH / "words.cc").write_text(CXX)
    return {
        "gzip -9": ["gzip", "-9", "-c", "half"],
        "sort": ["sort", "--parallel=1", "-f", "half"],
        "python3": ["/usr/bin/python3", "-c", PYTHON],
        "sqlite3": ["sqlite3", ":memory:", SQL],
        "g++ -O2": ["g++", "-O2", "-c", "words.cc"],
    }


def instructions() -> int:
    """Of the latest trace, which must be complete for its figures to mean anything."""
    summary = json.loads(subprocess.check_output(
        [ZENSCOPE, "report", SCRATCH / "bench.trace", "--format", "json"]))
    if summary["truncated"]:
        raise SystemExit(f"the trace is truncated: {summary['reasons']}")
    return int(summary["instructions"])


def compare(title: str, commands: dict[str, Command]) -> None:
    rows, ratios = [], []
    for name, command in commands.items():
        native, traced, replay = interleaved([command, [*TRACE, "--", *command], BLOCKS], RUNS)
        count, size = instructions(), (SCRATCH / "bench.trace").stat().st_size
        peer = f"{run([*CALLGRIND, *command]) / native:.0f}" if WITH_PEERS else "-"
        ratios.append(traced / native)
        rows.append([name, f"{native:.2f}", f"{traced / native:.2f}", peer, f"{count / 1e9:.2f}",
                     f"{8 * size / count:.3f}", f"{replay / native:.2f}", f"{count / replay / 1e9:.1f}"])
    rows.append(["geometric mean", "", f"{geometric_mean(ratios):.2f}", "", "", "", "", ""])
    table(title, ["", "native, s", "zenscope", "callgrind", "G instructions", "bits each",
                  "report blocks", "replay, G/s"], rows)


def options(commands: dict[str, Command]) -> None:
    rows = []
    for name, command in commands.items():
        variants: list[Command] = [["--function", f"work_{name}"], ["--memory"]]
        native, *others = interleaved([command, *([*TRACE, *v, "--", *command] for v in variants)])
        rows.append([name, *(f"{seconds / native:.1f}" for seconds in others)])
    table("Options, as time over native", ["", "--function", "--memory"], rows)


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
        short, long = ([peak_mib([*TRACE, "--", *speed, name, scale]), peak_mib(BLOCKS)]
                       for scale in (SCALE // 2, SCALE * 5))
        rows += [[f"{tool}, {name}", f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}"]
                 for tool, a, b in zip(("trace", "report"), short, long)]
    table("Peak memory in MiB", ["", "short", "ten times as long", "ratio"], rows)


def main() -> None:
    print(f"Tracing on {machine()}")
    speed = compile_program("bench/workloads/speed.c", "-lz")
    routines: dict[str, Command] = {name: [speed, name, SCALE] for name in ROUTINES}
    compare(f"speed.c at scale {SCALE}, as time over native", routines)
    compare("Real programs, as time over native", real_programs())
    start_up()
    memory([speed])
    options(routines)
    (SCRATCH / "bench.trace").unlink()


if __name__ == "__main__":
    main()
