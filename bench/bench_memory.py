#!/usr/bin/env python3
"""The views of a trace with data addresses, and the constant-time check on real routines."""

import json
import subprocess
from pathlib import Path

from measure import SCRATCH, ZENSCOPE, Command, compile_program, interleaved, peak_mib, run, table

# Rounds for about 100 million instructions.
WORKLOADS = {"count": 8_300_000, "scatter": 3_850_000, "churn": 200_000}
ROUTINES = {"AES_encrypt": True, "BN_mod_exp": True, "BN_mod_exp_mont_consttime": False,
            "X25519": False, "Ed25519": False}
PAIRS = 20
GATE_NOT_MET = 3
TRACE = SCRATCH / "memory.trace"
VIEWS: list[Command] = [[ZENSCOPE, "report", TRACE, "--view", "sharing"],
                        [ZENSCOPE, "report", TRACE, "--view", "history", "--address", "counters"]]


def record(program: Path, workload: str, rounds: int) -> int:
    """Returns how many instructions ran."""
    run([ZENSCOPE, "trace", "--memory", "-o", TRACE, "--", program, workload, rounds])
    summary = subprocess.run([ZENSCOPE, "report", TRACE, "--format", "json"], check=True, capture_output=True)
    return int(json.loads(summary.stdout)["instructions"])


def views() -> None:
    program = compile_program("bench/workloads/threads.c", "-pthread")
    rows = []
    for workload, rounds in WORKLOADS.items():
        instructions = record(program, workload, rounds)
        seconds = [f"{time * 1e8 / instructions:.2f} s" for time in interleaved(VIEWS)]
        peaks = [peak_mib(view) for view in VIEWS]
        record(program, workload, 4 * rounds)
        rows.append([workload, *seconds,
                     *(f"{peak:.0f}, {peak_mib(view):.0f} MiB" for peak, view in zip(peaks, VIEWS))])
    table("Time for 100 million instructions (target: 3 s), and peak memory for those and four times as many",
          ["threads.c", "sharing", "history", "sharing's memory", "history's memory"], rows)


def is_flagged(program: Path, routine: str, pair: int) -> bool:
    for side in (1, 2):
        run([ZENSCOPE, "trace", "--memory", "--function", "subject", "-o", f"{side}.trace", "--",
             program, routine, 100 * side + pair])
    diff = subprocess.run([ZENSCOPE, "diff", "1.trace", "2.trace", "--same", "addresses"], cwd=SCRATCH,
                          capture_output=True)
    if diff.returncode != GATE_NOT_MET:
        diff.check_returncode()
    return diff.returncode == GATE_NOT_MET


def constant_time() -> None:
    program = compile_program("bench/workloads/ciphers.c", "-lcrypto", "-lsodium")
    table(f"Pairs of secrets that diff --same addresses flags, of {PAIRS}, with ASLR on",
          ["routine", "flagged", "right answer"],
          [[routine, str(sum(is_flagged(program, routine, pair) for pair in range(PAIRS))), str(PAIRS * leaks)]
           for routine, leaks in ROUTINES.items()])


if __name__ == "__main__":
    views()
    constant_time()
