"""What the tracing tests share."""

import os

import generate
import harness

PROGRAMS = "tests/tracing/programs/"
BACKENDS = ("recompile", "ptrace")
SEEDS = int(os.environ.get("ZS_SEEDS", 6))
NOW = "-Wl,-z,now"


def program(sources, *flags):
    names = [sources] if isinstance(sources, str) else sources
    return harness.compile_program([PROGRAMS + n if isinstance(n, str) else n for n in names], *flags)


class Case(harness.Case):
    def trace(self, *command, options=(), status=0, **more):
        return self.zenscope("trace", *options, "-o", "t", "--", *command, status=status, **more)

    def random_program(self, seed):
        flags = ("-no-pie",) if seed % 2 else ()
        sources = ["random_main.c", generate.write(seed, self.dir, rewrites=seed % 3 == 2)]
        return program(sources, NOW, "-Wl,--no-warn-rwx-segments", *flags)

    def summary(self):
        return self.json("report", "t")

    def insns(self, *options):
        rows = self.csv("report", "t", "--view", "insns", *options)
        return [f"{r['module']},{'0x0' if r['module'] == '[anon]' else r['address']}" for r in rows]

    def functions(self):
        rows = self.csv("report", "t", "--view", "functions")
        return {r["function"]: int(r["instructions"]) for r in rows}

    def entries(self, function):
        """How often the first block of a function ran."""
        rows = self.csv("report", "t", "--view", "blocks", "--function", function)
        return min((int(row["address"], 16), int(row["count"])) for row in rows)[1]

    def assert_complete(self):
        summary = self.summary()
        self.assertEqual((summary["truncated"], summary["reasons"]), (False, []))
        return summary

    def assert_same_list(self, got, expected):
        for i, (a, b) in enumerate(zip(got, expected)):
            if a != b:
                self.fail(f"at {i}: {got[max(i - 3, 0):i + 3]} != {expected[max(i - 3, 0):i + 3]}")
        self.assertEqual(len(got), len(expected))

    def assert_transparent(self, *command, options=(), status=0, **more):
        """The command gives the same output and status as natively. Returns the trace's summary."""
        native = self.run_command(*command, status=status, **more)
        traced = self.trace(*command, options=options, status=status, **more)
        self.assertEqual(traced.stdout, native.stdout)
        return self.summary()

    def assert_followed(self, *command, **more):
        self.assert_transparent(*command, **more)
        return self.assert_complete()

    def assert_matches_reference(self, function, *command, backends=BACKENDS, keep=list):
        """Each backend lists what the plain stepper does, for the first call of `function`."""
        reference = harness.compile_program("tests/tools/reference_trace.c")
        native = self.run_command(*command)
        self.run_command(reference, "expected", function, *command, status=None)
        expected = keep((self.dir / "expected").read_text().splitlines())
        self.assertGreater(len(expected), 2)
        for backend in backends:
            with self.subTest(backend=backend):
                traced = self.trace(*command, options=("--backend", backend, "--function", function))
                self.assertEqual(traced.stdout, native.stdout)
                self.assertEqual(self.assert_complete()["calls"], 1)
                self.assert_same_list(self.insns("--thread", 0), expected)
        return expected

    def assert_whole_run_holds(self, expected, *command):
        """Without --function the translations differ, and must list the same stretch, near the end."""
        native = self.run_command(*command)
        self.assertEqual(self.trace(*command).stdout, native.stdout)
        self.assert_complete()
        self.assert_thread_holds(expected, 0)

    def assert_thread_holds(self, expected, thread):
        listed = self.insns("--thread", thread, "--last", len(expected) + 10000)
        start = listed.index(expected[0])
        self.assert_same_list(listed[start:start + len(expected)], expected)
