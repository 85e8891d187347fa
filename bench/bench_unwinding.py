#!/usr/bin/env python3
"""Call stacks of the distribution's own binaries: how many are whole, and what they cost."""

import collections
import shutil
import subprocess

import measure
from measure import SCRATCH, ZENSCOPE, Command

SQL = """
create table t(a integer primary key, b text, c int);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)
  insert into t select i, printf('%x-%d', i * 2654435761 % 1000003, i), i * 7919 % 1009 from n;
create index tb on t(b);
select count(*), sum(length(b)) from (select b from t group by b order by c);
select count(*) from t x join t y on x.b = y.b;
"""
PYTHON = """
import collections, json, re
rows = [{"key": str(i), "values": list(range(i % 20))} for i in range(3000)]
for _ in range(80):
    text = json.dumps(rows)
    collections.Counter(re.findall("[0-9]+", text))
    sorted(json.loads(text), key=lambda row: row["key"])
"""
# Each with the function that all of its work is under, and some that divide that. None of them
# ends in a tail call, which leaves a frame in a trace and none on the stack.
PROGRAMS: dict[str, tuple[Command, list[str]]] = {
    "sqlite3": (["/usr/bin/sqlite3", ":memory:", SQL],
                ["sqlite3_step", "sqlite3VdbeSorterRewind", "sqlite3BtreeInsert", "sqlite3_str_appendf"]),
    "python3": (["/usr/bin/python3", "-c", PYTHON],
                ["Py_BytesMain", "_PyEval_EvalFrameDefault", "_PyObject_MakeTpCall", "PyUnicode_Substring"]),
}


def stacks_of(name: str) -> collections.Counter[tuple[str, ...]]:
    text = subprocess.run([ZENSCOPE, "report", SCRATCH / name, "--format", "folded"], check=True,
                          capture_output=True, text=True).stdout
    pairs = (line.rpartition(" ") for line in text.splitlines())
    return collections.Counter({tuple(stack.split(";")): int(count) for stack, _, count in pairs})


def share(stacks: collections.Counter[tuple[str, ...]], function: str) -> str:
    return f"{sum(n for stack, n in stacks.items() if function in stack) / stacks.total():.1%}"


def cost_row(name: str, command: Command) -> list[str]:
    native, ours = measure.interleaved(
        [command, [ZENSCOPE, "sample", "-e", "cpu-clock", "-g", "-o", "ours.data", "--", *command]], 9)
    measure.run(["perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", 1000,
                 "--call-graph", "dwarf", "-o", "perfs.data", "--", *command])
    size, perfs = ((SCRATCH / file).stat().st_size for file in ("ours.data", "perfs.data"))
    (SCRATCH / "perfs.data").unlink()
    stacks = stacks_of("ours.data")
    entry = stacks.most_common(1)[0][0][0]
    return [name, share(stacks, entry), f"{native:.3f} s", f"{ours / native - 1:+.1%}",
            f"{size / 1024:,.0f} KiB", f"1/{perfs / size:.0f}"]


def share_rows(name: str, command: Command, functions: list[str]) -> list[list[str]]:
    measure.run([ZENSCOPE, "sample", "-e", "cpu-clock:u", "-F", 4000, "-g", "-o", "ours.data", "--", *command])
    measure.run([ZENSCOPE, "trace", "-o", "ours.trace", "--", *command])
    sampled, traced = stacks_of("ours.data"), stacks_of("ours.trace")
    return [[name, function, share(sampled, function), share(traced, function)] for function in functions]


def main() -> None:
    missing = [tool for tool in ("perf", "/usr/bin/sqlite3", "/usr/bin/python3") if not shutil.which(tool)]
    if missing:
        print(f"\nUnwinding: skipped, since {missing[0]} is not installed")
        return
    measure.table("sample -g, and perf at the same 1,000 Hz (targets: 95% whole, 10% slower, 1/20 of perf's file)",
                  ["program", "stacks from the entry point", "native", "slower by", "file",
                   "of perf --call-graph dwarf"],
                  [cost_row(name, command) for name, (command, _) in PROGRAMS.items()])
    measure.table("Inclusive shares, in user mode", ["program", "function", "of samples", "of instructions"],
                  [row for name, program in PROGRAMS.items() for row in share_rows(name, *program)])


if __name__ == "__main__":
    main()
