#!/usr/bin/env python3
"""What a profile from a trace gains, beside instrumented PGO. Each program is trained on one input
and measured on another."""

import csv
import glob
import json
import shutil
import subprocess
from pathlib import Path

from measure import ROOT, SCRATCH, ZENSCOPE, Command, interleaved, machine, run, table

PROGRAMS = {"RapidJSON": "json.cc", "stb lexer": "lexer.c", "stb images": "images.c"}
TRAINING, COUNTED, TIMED = [1, 3], [2, 3], [2, 20]

RECORDABLE = ["-g", "-fdebug-info-for-profiling"]
BOLT = ["--reorder-blocks=ext-tsp", "--reorder-functions=hfsort", "--split-functions"]


def find_tool(name: str) -> str | None:
    """Debian puts a version after some of LLVM's names."""
    return shutil.which(name) or min(glob.glob(f"/usr/bin/{name}-[0-9]*"), default=None)


def build(source: Path, kind: str, *flags: str) -> Path:
    program = SCRATCH / f"{source.stem}.{kind}"
    compiler = "clang++" if source.suffix == ".cc" else "clang"
    run([compiler, "-O2", source, "-o", program, "-lm", *flags])
    return program


def export(program: Path, form: str) -> str:
    run([ZENSCOPE, "trace", "-o", "feedback.trace", "--", program, *TRAINING])
    run([ZENSCOPE, "report", "feedback.trace", "--format", form, "-o", f"feedback.{form}"])
    return f"feedback.{form}"


def instrumented(source: Path) -> Path:
    run(["env", "LLVM_PROFILE_FILE=feedback.raw", build(source, "counting", "-fprofile-generate"),
         *TRAINING])
    run(["llvm-profdata", "merge", "feedback.raw", "-o", "feedback.profdata"])
    return build(source, "instrumented", "-fprofile-use=feedback.profdata")


def fed_back(source: Path, profgen: str) -> Path:
    recorded = build(source, "recorded", *RECORDABLE)
    run([profgen, "--binary", recorded, "--unsymbolized-profile", export(recorded, "llvm"),
         "-o", "feedback.prof"])
    return build(source, "fed-back", *RECORDABLE, "-fprofile-sample-use=feedback.prof")


def bolted(program: Path, bolt: str) -> Path:
    result = program.with_suffix(".bolted")
    run([bolt, program, "--pa", "-p", export(program, "bolt"), "-o", result, *BOLT])
    return result


def count(program: Path) -> tuple[int, int]:
    """Instructions and taken branches, in all modules."""
    run([ZENSCOPE, "trace", "-o", "feedback.trace", "--", program, *COUNTED])
    run([ZENSCOPE, "report", "feedback.trace", "--format", "json", "-o", "feedback.json"])
    run([ZENSCOPE, "report", "feedback.trace", "--view", "edges", "--format", "csv", "-o", "edges.csv"])
    with open(SCRATCH / "edges.csv") as edges:
        taken = sum(int(edge["count"]) for edge in csv.DictReader(edges))
    return json.loads((SCRATCH / "feedback.json").read_text())["instructions"], taken


def compare(name: str, builds: dict[str, Path]) -> None:
    if len({subprocess.check_output([b, *map(str, COUNTED)]) for b in builds.values()}) != 1:
        raise SystemExit(f"the builds of {name} give different answers")
    counts = {kind: count(program) for kind, program in builds.items()}
    commands: list[Command] = [[program, *TIMED] for program in builds.values()]
    table(f"{name}, clang -O2; {machine()}", ["build", "M instructions", "M taken branches", "ms"],
          [[kind, f"{instructions / 1e6:.1f}", f"{taken / 1e6:.2f}", f"{seconds * 1e3:.0f}"]
           for (kind, (instructions, taken)), seconds in zip(counts.items(), interleaved(commands, 5))])
    plain = counts["plain"][0]
    theirs, ours = plain - counts["instrumented PGO"][0], plain - counts["our profile"][0]
    if theirs > 0:
        print(f"\nOur profile gives {ours / theirs:.0%} of the instrumented build's gain in instructions.")
    else:
        print("\nThe instrumented build gains no instructions, so there is no share to give.")


def main() -> None:
    profgen, bolt = find_tool("llvm-profgen"), find_tool("llvm-bolt")
    if not profgen:
        raise SystemExit("llvm-profgen is not installed")
    if not bolt:
        print("\nThere are no builds with BOLT: llvm-bolt is not installed.")
    for name, file in PROGRAMS.items():
        source = ROOT / "bench/workloads/feedback" / file
        builds = {"plain": build(source, "plain", "-Wl,--emit-relocs"),
                  "instrumented PGO": instrumented(source),
                  "our profile": fed_back(source, profgen)}
        if bolt:
            builds["plain, then BOLT"] = bolted(builds["plain"], bolt)
        compare(name, builds)


if __name__ == "__main__":
    main()
