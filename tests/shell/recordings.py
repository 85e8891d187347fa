"""The traces that the tests of the page and the exports read."""

import os
import shutil

import harness

CALLS = "tests/shell/programs/calls.c"

# Markup, quotes, separators of each format, a newline, a terminal escape and invalid UTF-8.
HOSTILE = '=</script><img src=x onerror="document.title=1">;,|\'\n\x1b[2J\udcff'


class Case(harness.Case):
    def trace(self, program, *arguments, options=("--function", "work")):
        self.zenscope("trace", *options, "-o", "t", "--", program, *arguments)

    def trace_calls(self, *arguments, **options):
        # A cached program may be older than a source file that git has merely written again.
        program = shutil.copy(harness.compile_program(CALLS, "-O1"), self.dir)
        self.trace(program, *arguments, **options)

    def trace_hostile(self):
        """calls.c, with `leaf`, its source file and the program all given the hostile name."""
        program = self.dir / HOSTILE.replace("/", "")
        source = program.with_name(program.name.replace("\n", "") + ".c")
        source.write_text((harness.ROOT / CALLS).read_text())
        self.run_command("gcc", "-O1", "-g", "-Dleaf=" + "x" * len(HOSTILE), source, "-o", program)
        program.write_bytes(program.read_bytes().replace(b"x" * len(HOSTILE), os.fsencode(HOSTILE)))
        self.trace(program)
        return source

    def report(self, format, *options):
        return self.zenscope("report", "t", "--format", format, *options, errors="strict")

    def own_costs(self, *options):
        rows = self.csv("report", "t", "--view", "functions", *options)
        return {row["function"]: int(row["instructions"]) for row in rows}
