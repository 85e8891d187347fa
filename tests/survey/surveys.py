"""What the survey tests share."""

import collections
import json
import os
import re

import harness

FRAME_POINTERS = ("-fno-omit-frame-pointer", "-fno-optimize-sibling-calls")


def busy():
    return harness.compile_program("tests/survey/programs/busy.c", *FRAME_POINTERS)


class Case(harness.Case):
    def write(self, data, name="perf.data"):
        (self.dir / name).write_bytes(data)
        return name

    def need_timer(self):
        self.need_events("sample", "-e", "cpu-clock:u")

    def sample(self, *arguments, machine=None, **options):
        """Records perf.data, on a simulated machine if one is named, and returns the result."""
        self.need_timer()
        program = harness.ZENSCOPE_SIM if machine else harness.ZENSCOPE
        said = self.run_command(program, "sample", "--format", "json", *arguments,
                                env={**os.environ, "ZS_SIM": machine or ""}, **options)
        self.output = said.stdout
        return json.loads(said.stderr[said.stderr.index("{"):])

    def shares(self, *arguments, key="function"):
        """Samples by function or by module."""
        counts = collections.Counter()
        for row in self.csv("report", *arguments, "--view", "functions"):
            counts[row[key]] += int(row["samples"])
        return counts

    def notes(self, *arguments):
        return "\n".join(self.json(*arguments)["notes"])

    def perf(self, *arguments, **options):
        environment = {**os.environ, "HOME": str(self.dir), "DEBUGINFOD_URLS": ""}
        return self.run_command(self.need("perf"), *arguments, env=environment, **options)

    def perf_counts(self, path, key):
        """Samples by perf's sort key, over all events; None if perf cannot read the file."""
        said = self.perf("report", "-f", "-i", path, "--stdio", "--no-children", "-g", "none", "--no-group",
                         "--no-branch-stack", "--no-itrace", "-F", f"sample,{key}", "-s", key, "-t", "\t", status=None)
        if said.returncode or "failed to process" in said.stdout + said.stderr:
            return None
        counts = collections.Counter()
        for count, name in re.findall(r"^ *(\d+) *\t *(?:\[[.k]\] )?(.*?) *$", said.stdout, re.M):
            counts[name] += int(count)
        return counts
