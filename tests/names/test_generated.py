"""Names of generated code, from a runtime whose structure is known and from node and the JVM."""

import os
import re
from pathlib import Path

import harness
from naming import PROGRAMS, Case, program

ROUNDS = 1000
LOOP = 2 * ROUNDS + 2
LONG = 100_000_000
ANON = ("--module", "[[]anon]")


class Generated(Case):
    def record(self, *arguments):
        """Removes the maps afterwards, so that only what is stored can name anything."""
        recording = super().record(*arguments)
        self.remove_maps()
        return recording

    def remove_maps(self):
        for pid in re.findall(r"(?m)^\d+", self.output):
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
        for dump in self.dir.glob("jit-*.dump"):
            dump.unlink()

    def trace(self, way, *steps):
        return self.record("trace", "--", program("runtime.c"), way, ROUNDS, *steps)

    def sample(self, way, *steps):
        return self.record("sample", "--", program("runtime.c"), way, LONG, *steps)


class Known(Generated):
    def test_each_way_of_naming(self):
        for way in ("map", "late", "dump"):
            with self.subTest(way=way):
                self.assertEqual(self.costs(self.trace(way, "0:one", "1:two, too", "1"), *ANON), {"one": LOOP, "two, too": 2 * LOOP})
                self.assertEqual(set(self.costs(self.sample(way, "0:one", "1:two"), *ANON)), {"one", "two"})

    def test_the_stepper_names_it_too(self):
        trace = self.record("trace", "--backend", "ptrace", "--", program("runtime.c", "-static"), "map", ROUNDS, "0:old", "0:new")
        self.assertEqual(self.costs(trace, *ANON), {"old": LOOP, "new": LOOP})

    def test_an_address_that_is_used_again(self):
        for way in ("map", "dump"):
            with self.subTest(way=way):
                trace = self.trace(way, "0:old", "0", "0:middle", "0:new", "0", "0")
                self.assertEqual(self.costs(trace, *ANON), {"old": 2 * LOOP, "middle": LOOP, "new": 3 * LOOP})
                rows = self.view(trace, "annotate", "--function", "old")
                self.assertEqual(sum(int(row["count"]) for row in rows), 2 * LOOP)
        self.assertEqual(set(self.costs(self.sample("dump", "0:old", "0:new"), *ANON)), {"old", "new"})

    def test_where_that_cannot_be_told_a_note_says_so(self):
        self.assertIn("one function after another", self.notes(self.sample("map", "0:old", "0:new")))
        self.assertNotIn("one function after another", self.notes(self.sample("map", "0:old", "1:new")))
        self.assertIn("one function after another", self.notes(self.trace("late", "0:old", "0:new")))
        self.assertNotIn("one function after another", self.notes(self.trace("late", "0:old", "1:new")))

    def test_code_that_a_late_map_has_forgotten_is_not_given_to_its_successor(self):
        trace = self.trace("late", "0:-", "0:new", "1:other")
        self.assertEqual(self.costs(trace, *ANON), {"[unknown]": LOOP + 2, "new": LOOP, "other": LOOP})
        self.assertIn("had been replaced", self.notes(trace))

    def test_a_patched_instruction_does_not_make_it_other_code(self):
        # The path of a hot loop goes round several times.
        trace = self.record("trace", "--", program("runtime.c"), "late", LONG, "0:one", "0:+")
        self.assertEqual(self.costs(trace, *ANON), {"one": 5 * LONG + 4})

    def test_code_that_is_missing_from_a_map_is_said_to_be(self):
        for record, unit in ((self.trace, "instructions"), (self.sample, "samples")):
            recording = record("late", "0:-", "1:one")
            for options in ((), ("--function", "one"), ("--view", "calls")):
                self.assertRegex(self.notes(recording, *options), rf"\d+% of the {unit} in generated code .*-XX:-MethodFlushing")
            self.assertNotIn("[unknown]", self.notes(record("late", "0:one", "1:two")))
        self.assertIn("50% of", self.notes(self.trace("map", "0:-", "1:one"), "--view", "waits"))

    def test_two_runs_are_the_same_path(self):
        first, second = (self.trace("map", "0:one") for _ in range(2))
        self.zenscope("diff", first, second, "--same", "path", "--function", "one")

    def test_each_process_has_its_own(self):
        runtime = program("runtime.c")
        for verb, rounds in (("trace", ROUNDS), ("sample", LONG)):
            script = f"{runtime} map {rounds} 0:first; {runtime} map {rounds} 0:second 0"
            costs = self.costs(self.record(verb, "--", "sh", "-c", script), *ANON)
            self.assertEqual(set(costs), {"first", "second"})
            if verb == "trace":
                self.assertEqual(costs, {"first": LOOP, "second": 2 * LOOP})

    def test_a_child_inherits_what_was_there_at_the_fork(self):
        trace = self.trace("map", "0:shared", "fork", "0", "1:child's", "exit", "0:later", "1:parent's")
        self.assertEqual(self.costs(trace, *ANON), {"shared": 2 * LOOP, "child's": LOOP, "later": LOOP, "parent's": LOOP})

    def test_tiers_make_one_row_that_function_selects(self):
        tiers = ("0:JS:~fib /a.js:1:13", "1:JS:^fib /a.js:1:13", "2:LazyCompile:*fib /a.js:1:13", "3:JS:*fibre /a.js:9:1")
        trace = self.trace("map", *tiers)
        rows = self.view(trace, "functions", "--function", "fib")
        self.assertEqual([(row["function"], int(row["instructions"])) for row in rows], [("JS:fib /a.js:1:13", 3 * LOOP)])
        self.assertEqual(len(self.view(self.sample("map", *tiers), "functions", "--function", "fib")), 1)

    def test_without_a_map_the_result_says_what_it_is(self):
        for name, flag in (("node", "--perf-basic-prof"), ("java", "-XX:+DumpPerfMapAtExit"), ("python3.12", "-X perf")):
            (self.dir / name).write_bytes(program("runtime.c").read_bytes())
            (self.dir / name).chmod(0o755)
            for verb, rounds in (("trace", ROUNDS), ("sample", LONG // 2)):
                notes = self.notes(self.record(verb, "--", f"./{name}", "none", rounds, "0:x"))
                self.assertRegex(notes, f"generated code.*{re.escape(flag)}")
        refusal = self.zenscope("trace", "--function", "x", "--", "./node", "none", 1, "0:x", status=125).stderr
        self.assertIn("give --function to `zenscope report`", refusal)

    def test_the_map_of_an_earlier_process_is_not_used(self):
        for verb, rounds in (("trace", ROUNDS), ("sample", LONG)):
            script = (f"echo 70000000 40 stale > /tmp/perf-$$.map; touch -d '1 hour ago' /tmp/perf-$$.map;"
                      f"exec {program('runtime.c')} none {rounds} 0:x")
            recording = Case.record(self, verb, "--", "sh", "-c", script)
            costs = self.costs(recording, *ANON)
            self.remove_maps()
            self.assertEqual(set(costs), {"[unknown]"})

    def test_in_a_container_with_its_own_pids_and_tmp(self):
        unshare = (self.need("unshare"), "-mpf", *(("-r",) if os.geteuid() else ()))
        if self.run_command(*unshare, "mount", "-t", "tmpfs", "none", "/tmp", status=None).returncode:
            self.skipTest("this user may not make namespaces")
        for verb, rounds in (("trace", ROUNDS), ("sample", 5 * LONG)):
            script = f"exec 3<{program('runtime.c')}; mount -t tmpfs none /tmp && exec /proc/self/fd/3 late {rounds} 0:boxed"
            recording = Case.record(self, verb, "--", *unshare, "sh", "-c", script)
            self.assertEqual(self.output, "1\n")
            self.assertEqual(set(self.costs(recording, *ANON)), {"boxed"})

    def test_perfs_recording_with_a_jitdump(self):
        survey = self.perf_record("-k", "mono", program("runtime.c"), "dump", LONG, "0:one", "1:two")
        self.assertEqual(set(self.costs(survey, *ANON)), {"one", "two"})


class Real(Generated):
    def assert_mostly_named(self, recording):
        costs = self.costs(recording, *ANON)
        self.assertLess(costs["[unknown]"], costs.total() / 100)

    def test_node(self):
        for verb, flag, size in (("trace", "--perf-basic-prof", 27), ("sample", "--perf-prof", 33)):
            with self.subTest(verb=verb):
                recording = self.record(verb, "--", self.need("node"), flag, PROGRAMS / "fib.js", size)
                (row,) = self.view(recording, "functions", "--function", "fib", *ANON)
                self.assertRegex(row["function"], r"^JS:fib .*fib\.js:1")
                self.assert_mostly_named(recording)

    def test_the_jvm(self):
        self.run_command(self.need("javac"), "-J-XX:TieredStopAtLevel=1", "-d", ".", PROGRAMS / "Fib.java")
        java = (self.need("java"), "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:-MethodFlushing",
                "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")
        for verb, size in (("trace", 30), ("sample", 37)):
            with self.subTest(verb=verb):
                recording = self.record(verb, "--", *java, "Fib", size)
                (row,) = self.view(recording, "functions", "--function", "Fib.fib")
                self.assertEqual(row["function"], "int Fib.fib(int)")
                self.assert_mostly_named(recording)


if __name__ == "__main__":
    harness.main()
