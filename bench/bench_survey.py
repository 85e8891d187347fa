#!/usr/bin/env python3
"""Times reading and recording surveys against perf."""

import os
import shlex
import shutil
import struct
from pathlib import Path

import measure
from measure import SCRATCH, ZENSCOPE, Command

ROUTINES = ("loop", "fib", "sort", "interp", "deflate", "matmul")
SAMPLE, FINISHED_ROUND = 9, 68
TIME_AT = 24  # in a sample, after its header, address and task
PERF_RECORD: Command = ["perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-g"]


def resize(source: Path, wanted: int) -> Path:
    """Cuts a recording to `wanted` samples, or repeats its samples at later times to reach that."""
    data = source.read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    records, at = [], start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        records.append((kind, data[at:at + length]))
        at += length
    span = max(struct.unpack_from("<Q", record, TIME_AT)[0]
               for kind, record in records if kind == SAMPLE)

    out, samples, shift = bytearray(data[:start]), 0, 0
    while samples < wanted:
        for kind, record in records:
            if kind == SAMPLE and samples < wanted:
                samples += 1
                out += record
                time = struct.unpack_from("<Q", record, TIME_AT)[0] + shift
                struct.pack_into("<Q", out, len(out) - len(record) + TIME_AT, time)
            elif kind == FINISHED_ROUND or (kind != SAMPLE and not shift):
                out += record
        shift += span
    end, growth = len(out), len(out) - start - size
    struct.pack_into("<Q", out, 48, size + growth)
    out += data[start + size:]
    for feature in range(int.from_bytes(data[72:104], "little").bit_count()):
        slot = end + 16 * feature
        struct.pack_into("<Q", out, slot, struct.unpack_from("<Q", out, slot)[0] + growth)
    path = SCRATCH / f"survey-{wanted}.data"
    path.write_bytes(out)
    return path


def time_reports(speed: Path) -> None:
    script = "; ".join(f"{shlex.quote(str(speed))} {routine} 1000" for routine in ROUTINES)
    recorded = SCRATCH / "survey.data"
    measure.run([*PERF_RECORD, "-F", 20000, "-o", recorded, "--", "sh", "-c", script])
    rows = []
    for samples in (200_000, 2_000_000):
        path = resize(recorded, samples)
        ours, perfs = measure.interleaved([
            [ZENSCOPE, "report", path, "--view", "functions"],
            ["perf", "report", "-f", "-i", path, "--stdio", "--no-children", "-g", "none"]], 5)
        rows.append([f"{samples:,}", f"{ours:.3f} s", f"{perfs:.3f} s", f"{perfs / ours:.1f}"])
        path.unlink()
    measure.table("Hot functions of a survey with call chains (target: 3 times as fast)",
                  ["samples", "zenscope report", "perf report", "times as fast"], rows)


def time_recording(speed: Path) -> None:
    rows = []
    for routine in ("fib", "sort"):
        command: Command = [speed, routine, 500]
        native, ours, perfs, bare = measure.interleaved([
            command,
            [ZENSCOPE, "sample", "-e", "cpu-clock", "--call-graph", "fp", "-F", 4000, "--", *command],
            [*PERF_RECORD, "-F", 4000, "--", *command],
            [*PERF_RECORD, "-F", 4000, "--no-buildid", "--no-bpf-event", "--", *command]], 5)
        rows.append([routine, *(f"{seconds:.3f} s" for seconds in (native, ours, perfs, bare))])
    measure.table("Recording call chains at 4,000 Hz (target: no slower than perf)",
                  ["routine", "native", "zenscope sample", "perf record",
                   "perf, no build ids or BPF"], rows)


def main() -> None:
    if not shutil.which("perf"):
        print("\nSurveys: skipped, since perf is not installed")
        return
    os.environ["DEBUGINFOD_URLS"] = ""
    speed = measure.compile_program("bench/workloads/speed.c", "-fno-omit-frame-pointer", "-lz")
    time_reports(speed)
    time_recording(speed)


if __name__ == "__main__":
    main()
