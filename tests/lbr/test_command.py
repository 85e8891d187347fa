"""`zenscope trace --backend lbr...` on a simulated machine, against the plain stepper."""

import os

from harness import ZENSCOPE_SIM, Case, compile_program, main

# No real machine is like this, but on it windows join.
KIND = "user,freeze=0,skid=0,miscount=0,tick=0"


class Command(Case):
    def setUp(self):
        super().setUp()
        self.program = compile_program("tests/lbr/programs/routines.c")

    def trace(self, machine, *arguments, status=7):
        environment = {**os.environ, "ZS_SIM": machine}
        return self.run_command(ZENSCOPE_SIM, "trace", *arguments, status=status, env=environment)

    def summary(self):
        return self.json("report", "zenscope.trace")

    def listed(self):
        rows = self.csv("report", "zenscope.trace", "--view", "insns")
        return [f"{row['module']},{row['address']}" for row in rows]

    def reference(self, argument):
        stepper = compile_program("tests/tools/reference_trace.c")
        self.run_command(stepper, "reference", "collatz", self.program, argument, status=None)
        return (self.dir / "reference").read_text().split()

    def test_views_of_time_refuse_it_for_its_lane(self):
        self.trace("root", "--backend", "lbr-snapshot", "--function", "collatz", "--", self.program, "4")
        error = self.zenscope("report", "zenscope.trace", "--view", "slowest", status=1).stderr
        self.assertRegex(error, "no clock.*lbr-snapshot")

    def test_each_lane_equals_the_stepper(self):
        cases = [
            (KIND, "27", "lbr"),
            (KIND + ",skid=4", "27", "lbr"),
            ("user,freeze=0", "4", "lbr"),
            ("user,user_freeze=0", "4", "lbr"),
            ("root,recount=1000", "4", "lbr-snapshot"),
            ("root", "4", "lbr-snapshot"),
            ("root", "4", "lbr-msr"),
        ]
        for machine, argument, backend in cases:
            with self.subTest(machine=machine, backend=backend):
                ran = self.trace(machine, "--backend", backend, "--function", "collatz",
                                 "--", self.program, argument)
                self.assertEqual(ran.stdout, {"27": "111\n", "4": "2\n"}[argument])
                summary = self.summary()
                self.assertEqual((summary["backend"], summary["reasons"], summary["calls"]),
                                 (backend, [], 1))
                self.assertEqual(self.listed(), self.reference(argument))

    def test_a_truncated_trace_names_the_lever_and_holds_a_true_prefix(self):
        ran = self.trace(KIND, "--backend", "lbr", "--data-size", "4K", "--function", "collatz",
                         "--", self.program, "27")
        self.assertIn("--data-size", ran.stderr)
        self.assertTrue(self.summary()["truncated"])
        listed = self.listed()
        self.assertGreater(len(listed), 10)
        self.assertEqual(listed, self.reference("27")[: len(listed)])

    def test_a_trace_names_the_lane_that_made_it(self):
        cases = [
            ("root", "collatz", [], "lbr-snapshot"),
            ("root", "collatz", ["--lbr-period", "9", "--branch-filter"], "lbr"),
            ("user", "collatz", ["--backend", "lbr-snapshot"], "lbr"),
            ("root,kernel=6.8", "collatz", ["--backend", "lbr-snapshot"], "lbr"),
            # Four entries take all the debug registers, which ptrace then keeps.
            ("root", "count_*", ["--backend", "lbr-snapshot"], "lbr"),
        ]
        for machine, function, flags, lane in cases:
            with self.subTest(machine=machine, function=function, flags=flags):
                self.trace(machine, "--backend", "lbr", *flags, "--function", function, "--", self.program, "4")
                self.assertEqual(self.summary()["backend"], lane)

    def test_a_short_loop_is_whole_at_real_skid(self):
        for machine in ["user", "user,skid=4", "user,freeze=0"]:
            with self.subTest(machine):
                self.trace(machine, "--backend", "lbr", "--function", "count_down", "--", self.program, "3")
                summary = self.summary()
                self.assertEqual((summary["instructions"], summary["reasons"]), (8, []))

    def test_sixteen_taken_branches_fit_a_snapshot(self):
        for trips in [15, 16, 17]:
            self.trace("root", "--backend", "lbr", "--function", "count_down", "--", self.program, str(trips))
            summary = self.summary()
            self.assertEqual(summary["truncated"], trips > 16)
            self.assertEqual(summary["instructions"] == 2 * trips + 2, trips <= 16)

    def test_calls_on_every_thread(self):
        self.trace("root", "--backend", "lbr", "--function", "collatz", "--", self.program, "threads")
        summary = self.summary()
        self.assertEqual((summary["threads"], summary["calls"], summary["truncated"]), (3, 3, False))
        self.assertEqual(self.listed(), self.reference("4") * 3)

    def test_a_call_that_never_returns_is_truncated(self):
        ran = self.trace("root", "--backend", "lbr", "--function", "escapes", "--", self.program, "escape")
        self.assertEqual(ran.stdout, "back\n")
        self.assertIn("leaves the region was not recorded", ran.stderr)

    def test_limit(self):
        self.trace(KIND, "--backend", "lbr", "--limit", "20", "--function", "collatz", "--",
                   self.program, "6")
        self.assertTrue(self.summary()["truncated"])
        self.assertEqual(self.listed(), self.reference("6")[:20])

    def test_a_whole_program(self):
        bare = compile_program("tests/lbr/programs/bare.S", "-nostdlib", "-static")
        self.trace(KIND, "--backend", "lbr", "--", bare)
        summary = self.summary()
        self.assertEqual((summary["instructions"], summary["reasons"]), (1 + 25 * 4 + 3, []))

    def test_a_whole_program_with_its_child(self):
        bare = compile_program("tests/lbr/programs/bare.S", "-nostdlib", "-static", "-DFORKS")
        self.trace(KIND, "--backend", "lbr", "--", bare)
        summary = self.summary()
        self.assertEqual((summary["threads"], summary["instructions"], summary["reasons"]),
                         (2, 2 + 2 * (1 + 25 * 4 + 3), []))

    def test_refusals_come_before_the_program_runs(self):
        cases = [
            ("zen3", ["--backend", "lbr"], "silicon: "),
            ("guest", ["--backend", "lbr-snapshot"], "hypervisor: "),
            ("paranoid=3", ["--backend", "lbr"], "perf_event_paranoid=2"),
            ("user", ["--backend", "lbr-msr"], "CAP_SYS_RAWIO"),
            ("root", ["--backend", "lbr-msr"], "needs --function"),
            ("root", ["--backend", "lbr", "--memory"], "no data addresses"),
        ]
        for machine, arguments, expected in cases:
            with self.subTest(machine=machine, arguments=arguments):
                ran = self.trace(machine, *arguments, "--", self.program, "4", status=125)
                self.assertIn(expected, ran.stderr)
                self.assertEqual(ran.stdout, "")
                self.assertEqual(list(self.dir.iterdir()), [])

    def test_a_missing_program_or_function(self):
        self.trace("user", "--backend", "lbr", "--", "./absent", status=127)
        ran = self.trace("user", "--backend", "lbr", "--function", "colatz", "--", self.program, "4",
                         status=125)
        self.assertIn("collatz", ran.stderr)


if __name__ == "__main__":
    main()
