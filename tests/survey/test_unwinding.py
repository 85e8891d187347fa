"""Call stacks of code without frame pointers, against the program's structure and perf."""

import collections
import os
import re
import shutil

import harness
import surveys

TIMER = ("-e", "cpu-clock:u", "-F", "4000")
SHORT = "do not reach a root"
STACKS = {"sort": r"^_start;.*;main;sort;.*qsort.*;compare;spin$",
          "realigned": r"^_start;.*;main;realigned;spin$",
          "thread": r"^[^;]+;[^;]+;worker;spin$",
          "signal": r"^_start;.*;main;interrupted;.*raise.*;handler;spin$",
          "restorer": r"^_start;.*;main;interrupted_as_in_musl;.*raise.*;handler;spin$",
          "coroutine": r"^[^;]+;coroutine;spin$"}


def callers(*flags):
    return harness.compile_program("tests/survey/programs/callers.c", "-fomit-frame-pointer", *flags)


class Unwinding(surveys.Case):
    def stacks(self, path="perf.data"):
        lines = self.zenscope("report", path, "--format", "folded").stdout.splitlines()
        return collections.Counter({line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines})

    def check_spin(self, pattern):
        stacks = [stack for stack in self.stacks() if stack.endswith(";spin") or stack == "spin"]
        self.assertEqual(len(stacks), 1, stacks)
        self.assertRegex(stacks[0], pattern)

    def test_every_way_to_a_function_reaches_its_root(self):
        for way, pattern in STACKS.items():
            with self.subTest(way):
                made = self.sample(*TIMER, "-g", "--", callers(), way)
                self.check_spin(pattern)
                self.assertNotIn(SHORT, "".join(made["notes"]) + self.notes("report", "perf.data"))
                self.assertLess(made["file_bytes"], 20000 + 200 * made["samples"])

    def test_inclusive_lists_the_functions_that_only_call(self):
        self.sample(*TIMER, "-g", "--", callers(), "sort")
        expected = collections.Counter()
        for stack, count in self.stacks().items():
            expected.update(dict.fromkeys(stack.split(";"), count))
        rows = self.csv("report", "perf.data", "--inclusive", "--module", "callers")
        inclusive = {row["function"]: int(row["inclusive"]) for row in rows}
        for function in ("main", "sort", "spin"):
            self.assertEqual(inclusive[function], expected[function])
        self.assertEqual({row["module"] for row in rows}, {"callers"})
        [row] = self.csv("report", "perf.data", "--inclusive", "--function", "main")
        self.assertEqual((row["function"], int(row["inclusive"])), ("main", expected["main"]))

    def test_other_builds(self):
        for flags in (["-static"], ["-no-pie", "-O0"], ["-fno-asynchronous-unwind-tables"]):
            with self.subTest(flags):
                self.sample(*TIMER, "--call-graph", "dwarf", "--", callers(*flags), "sort")
                self.check_spin(STACKS["sort"])

    def test_through_the_vdso_and_the_plt(self):
        self.sample(*TIMER, "-g", "--", callers(), "clock")
        stacks = self.stacks()
        inside = sum(count for stack, count in stacks.items() if ";main;read_clock" in stack)
        self.assertGreater(inside, 0.9 * stacks.total())

    def test_perf_reads_the_chains(self):
        self.sample(*TIMER, "-g", "--", callers(), "signal")
        script = " ".join(self.perf("script", "-f", "-F", "ip,sym").stdout.split())
        self.assertRegex(script, r"spin \w+ handler (\w+ \S+ ){2,5}\w+ interrupted \w+ main ")

    def test_the_stack_dumps_of_perf(self):
        self.need_timer()
        self.perf("record", "-N", "--no-bpf-event", "-o", "perf.data", *TIMER, "--call-graph", "dwarf", "--", callers(), "sort")
        self.check_spin(STACKS["sort"])
        script = self.perf("script", "-f", "--no-inline", "-F", "ip,sym").stdout
        perfs = sum(bool(re.match(r"\s*\w+ spin\n.* compare\n", sample)) for sample in script.split("\n\n"))
        self.assertEqual(perfs, sum(n for stack, n in self.stacks().items() if stack.endswith("compare;spin")))

    def test_frame_pointers_that_are_not_there_are_noted_everywhere(self):
        self.sample(*TIMER, "--call-graph", "fp", "--", callers(), "sort")
        for view in ("summary", "functions", "calls", "lines"):
            self.assertRegex(self.notes("report", "perf.data", "--view", view), SHORT + ".*sample -g")
        self.assertIn(SHORT, self.zenscope("report", "perf.data", "--format", "html").stdout)
        self.assertIn(SHORT, self.zenscope("report", "perf.data", "--format", "folded").stderr)
        self.assertIn(SHORT, self.zenscope("report", "perf.data", "--function", "worker", "--callees", status=1).stderr)

    def test_whole_chains_of_frame_pointers_get_no_note(self):
        for way in ("thread", "deep"):
            self.sample(*TIMER, "--call-graph", "fp", "--", callers("-fno-omit-frame-pointer", "-O0"), way)
            self.assertNotIn(SHORT, self.notes("report", "perf.data"))

    def test_whole_stacks_stay_whole_without_the_program(self):
        for method, flags, script in (("dwarf", ["-s"], "./app sort"), ("fp", ["-fno-omit-frame-pointer", "-O0"], "./app deep; rm app")):
            with self.subTest(method):
                shutil.copy(callers("-static", *flags), self.dir / "app")
                self.sample(*TIMER, "--call-graph", method, "--", "sh", "-c", script)
                (self.dir / "app").unlink(missing_ok=True)
                self.assertNotIn("may not reach a root", self.notes("report", "perf.data", "--view", "calls"))

    def test_a_stack_deeper_than_its_copy(self):
        made = self.sample(*TIMER, "-g", "--", callers(), "deep")
        self.assertIn("most are deeper than the copy", "".join(made["notes"]))
        self.assertIn(SHORT, self.notes("report", "perf.data"))
        self.sample(*TIMER, "-g", "--", callers("-fno-omit-frame-pointer", "-O0"), "deep")
        self.check_spin(";main;descend;spin$")
        self.assertNotIn(SHORT, self.notes("report", "perf.data"))

    def test_a_cut_stack_does_not_pass_for_whole(self):
        for way in ("sigaltstack", "zero", "pointer"):
            with self.subTest(way):
                made = self.sample(*TIMER, "-g", "--", callers(), way)
                self.check_spin("^call_with_rbp;spin$|;handler;spin$")
                self.assertRegex("".join(made["notes"]), SHORT + ".*neither unwind tables")
                self.assertIn(SHORT, self.notes("report", "perf.data"))
        self.sample(*TIMER, "--call-graph", "fp", "--", callers("-fno-omit-frame-pointer", "-O0"), "pointer")
        self.assertIn(SHORT, self.notes("report", "perf.data"))

    def test_go_that_c_calls_has_its_callers_or_a_note(self):
        for flags in ("-fno-omit-frame-pointer", "-fomit-frame-pointer"):
            with self.subTest(flags):
                self.run_command(self.need("go"), "build", "-o", "callback", harness.ROOT / "tests/survey/programs/callback.go",
                                 env={**os.environ, "GOCACHE": str(harness.BUILD / "go-cache"), "CGO_ENABLED": "1",
                                      "CGO_CFLAGS": f"-O2 {flags}", "GOFLAGS": ""})
                made = self.sample(*TIMER, "-g", "--", "./callback")
                whole = flags == "-fno-omit-frame-pointer"
                stack, _ = self.stacks().most_common(1)[0]
                self.assertRegex(stack, (r"^runtime.goexit.*;main.main;.*;relay;" if whole else "^") + "called;crosscall2;.*;main.spin$")
                self.assertEqual(SHORT in "".join(made["notes"]), not whole)
                self.assertEqual("CGO_CFLAGS" in self.notes("report", "perf.data"), not whole)
                self.sample("--wall", "--", "./callback")
                for stack in self.stacks():
                    if ";relay;usleep" in stack:
                        self.assertRegex(stack, r"^runtime\.asmcgocall|;main\.main;")

    def test_a_function_that_only_calls_points_to_its_callees(self):
        self.sample(*TIMER, "-g", "--", callers(), "realigned")
        self.assertIn("--callees", self.zenscope("report", "perf.data", "--function", "realigned", status=1).stderr)

    def test_a_method_that_does_not_exist(self):
        self.assertRegex(self.zenscope("sample", "--call-graph", "lbr", "--", "true", status=125).stderr, "dwarf.*fp")


if __name__ == "__main__":
    harness.main()
