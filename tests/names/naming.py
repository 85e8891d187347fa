"""What the tests of names share."""

import collections
import os
import re
import subprocess

import harness

PROGRAMS = harness.ROOT / "tests/names/programs"
TIMER = ("-e", "cpu-clock:u")


def program(name, *flags):
    return harness.compile_program(PROGRAMS / name, *flags)


class Case(harness.Case):
    def setUp(self):
        super().setUp()
        self.recordings = 0
        self.environment = {**os.environ, "HOME": str(self.dir), "DEBUGINFOD_URLS": ""}

    def run_command(self, *command, **options):
        return super().run_command(*command, **{"env": self.environment, **options})

    def build(self, compiler, *arguments):
        self.run_command(self.need(compiler), "-O1", "-g", *arguments)

    def record(self, verb, *arguments):
        """Runs `trace` or `sample`, and returns the name of the recording."""
        self.recordings += 1
        name = f"{self.recordings}.{verb}"
        said = self.zenscope(verb, *(TIMER if verb == "sample" else ()), "-o", name, *arguments, status=None)
        if said.returncode and re.search("privilege:|seccomp:|kernel:", said.stderr):
            self.skipTest(said.stderr.strip())
        self.assertEqual(said.returncode, 0, said.stderr)
        self.output = said.stdout
        return name

    def perf_record(self, *arguments):
        said = self.run_command(self.need("perf"), "record", "-q", "--no-bpf-event", *TIMER, "-o", "theirs", *arguments, status=None)
        if said.returncode:
            self.skipTest(f"perf cannot record: {said.stderr}")
        self.output = said.stdout
        return "theirs"

    def start(self, *command):
        """Starts a program, and waits for its first line."""
        process = subprocess.Popen([str(word) for word in command], cwd=self.dir, stdout=subprocess.PIPE)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        self.output = process.stdout.readline().decode()
        return process

    def view(self, recording, view, *options):
        return self.csv("report", recording, "--view", view, *options)

    def costs(self, recording, *options):
        """Instructions or samples by function."""
        rows = self.view(recording, "functions", *options)
        costs = collections.Counter()
        for row in rows:
            costs[row["function"]] += int(row.get("instructions") or row["samples"])
        return costs

    def hottest(self, recording, *options):
        return self.view(recording, "functions", *options)[0]["function"]

    def notes(self, recording, *options):
        return "\n".join(self.json("report", recording, *options)["notes"])
