"""topdown --model and the modelled views, on the made-up core of machine.json."""

import json
import os
import subprocess
import unittest

from harness import ROOT, SANITIZED, Case, compile_program, main

MACHINE = ROOT / "tests/model/machine.json"
SUBJECT = "tests/model/programs/subject.c"


def line_of(mark):
    lines = (ROOT / SUBJECT).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if f"/* {mark} */" in line)


class ModelCase(Case):
    def setUp(self):
        super().setUp()
        self.env = {**os.environ, "XDG_CACHE_HOME": str(self.dir / "cache"),
                    "ZENSCOPE_CALIBRATION": str(MACHINE)}
        self.subject = compile_program(SUBJECT)

    def zenscope(self, *arguments, **options):
        return super().zenscope(*arguments, env=self.env, **options)

    def topdown(self, *arguments, **options):
        self.last = self.zenscope("topdown", "--model", "--format", "json", "-o", "out", *arguments,
                                  **options)
        return json.loads((self.dir / "out").read_text())

    def routine(self, name, *arguments, **options):
        return self.topdown("--function", name, "--", self.subject, *(arguments or [name]), **options)


class Topdown(ModelCase):
    def test_spinning_is_named_and_gets_its_own_experiment(self):
        result = self.routine("spin")
        self.assertEqual(result["hypothesis"], "core")
        self.assertIn("sleep while they wait", result["experiment"])
        self.assertRegex(" ".join(result["notes"]), r"(9\d|100)% of the modelled cycles are waits in spin loops")
        self.assertNotIn("spin", " ".join(self.routine("mixed")["notes"]))

    @unittest.skipIf(SANITIZED, "too slow under the sanitizers; the plain build runs it")
    def test_each_bottleneck_gets_its_hypothesis(self):
        program = compile_program("bench/workloads/bottlenecks.c")
        for arguments, expected in [(["memory", "16"], "memory"), (["memory", "16K"], "core"),
                                    (["core"], "core"), (["frontend"], "frontend"),
                                    (["speculation"], "bad_speculation"), (["retiring"], "retiring")]:
            with self.subTest(arguments):
                # A second run finds the file, and fails at once: nothing here needs the timing.
                result = self.topdown("--function", f"work_{arguments[0]}", "--", "sh", "-c",
                                      'mkdir "ran$*" && exec "$0" "$@"', program, *arguments)
                self.assertEqual(result["hypothesis"], expected)

    def test_the_result_is_labelled_and_adds_up(self):
        result = self.routine("mixed", "mixed", 7, status=7)
        self.assertEqual(self.last.stdout, "done\n")
        self.assertEqual((result["evidence"], result["width"]), ("modelled", 4))
        self.assertAlmostEqual(sum(v or 0 for v in result["buckets"].values()), 100)
        self.assertEqual(result["buckets"]["unattributed"], 0)
        self.assertEqual(result["calibration"]["file"], str(MACHINE))
        self.assertEqual(result["calibration"]["mispredict"], 16)
        worst = next(row for row in result["lines"] if row["bucket"] == "bad_speculation")
        self.assertEqual((worst["function"], worst["line"]), ("mixed", line_of("coin")))
        self.assertEqual({row["function"] for row in result["functions"]}, {"mixed"})

    def test_windows_weigh_the_phases_of_a_long_run(self):
        result = self.routine("phases")
        self.assertLess(result["modelled_instructions"], result["instructions"])
        self.assertAlmostEqual(result["modelled_cycles"] / (4e6 * 3 + 1e6 * 9), 1, delta=0.02)
        self.assertAlmostEqual(result["model_error_percent"],
                               100 * (result["modelled_cycles"] / result["cycles"] - 1), delta=0.1)
        self.assertGreater(result["runs"], 1)

    def test_an_ipc_ceiling_is_held_to_what_the_core_allows(self):
        # A core that the model takes to be far slower than this one.
        path = self.dir / "slow.json"
        path.write_text(json.dumps({**json.loads(MACHINE.read_text()), "width": 2, "multiply_latency": 40}))
        self.env["ZENSCOPE_CALIBRATION"] = str(path)
        arguments = ["--function", "phases", "--", self.subject, "phases"]
        result = self.topdown(*arguments)
        shares = result["buckets"]
        self.assertEqual(result["hypothesis"], "core")
        self.assertAlmostEqual(result["ipc_ceiling"] / result["ipc"] * shares["retiring"],
                               shares["retiring"] + result["level2"]["core"], delta=3)
        self.assertGreater(result["ipc_ceiling"], result["ipc_limit"])
        self.assertAlmostEqual(result["ipc_limit"], 2 * result["instructions_per_op"], delta=0.01)
        self.assertRegex(" ".join(result["notes"]), "fused instructions.*Model error")
        text = self.zenscope("topdown", "--model", *arguments).stderr
        self.assertIn("IPC ceiling 2.", text)

    def test_every_thread_is_modelled(self):
        one, two = self.routine("mixed"), self.routine("mixed", "threads")
        self.assertEqual(two["instructions"], 2 * one["instructions"])
        self.assertAlmostEqual(two["modelled_cycles"] / one["modelled_cycles"], 2, delta=0.1)

    def test_lines_that_pass_between_threads_are_named_and_doubted(self):
        padded = self.routine("tally", "apart=8")
        self.assertEqual((padded["hypothesis"], padded["sharing"]), ("core", []))
        for words, kind in [(1, "false"), (0, "true")]:
            with self.subTest(kind):
                result = self.routine("tally", f"apart={words}")
                worst = result["sharing"][0]
                self.assertEqual((worst["kind"], worst["threads"], worst["function"]), (kind, 2, "tally"))
                self.assertIn("tallies", worst["object"])
                self.assertGreater(result["modelled_cycles"], 1.5 * padded["modelled_cycles"])
                self.assertGreater(result["level2"]["memory"], 40)
                self.assertNotEqual(result["confidence"], "high")
                self.assertIn(f"{kind} sharing", " ".join(result["notes"]))

    def test_instructions_that_the_model_lacks_are_counted(self):
        result = self.routine("sines")
        self.assertIn({"mnemonic": "fsin", "count": 1000}, result["unmodelled"])
        self.assertIn(result["confidence"], ["low", "unknown"])
        text = self.zenscope("topdown", "--model", "--function", "sines", "--", self.subject, "sines")
        self.assertRegex(text.stderr, r"fsin +1,000")

    def test_a_function_too_short_to_time_has_no_error_figure(self):
        result = self.routine("tiny")
        self.assertEqual((result["model_error_percent"], result["confidence"]), (None, "unknown"))
        self.assertIn("too short to time", " ".join(result["notes"]))

    def test_a_function_in_go_is_not_timed(self):
        self.build_go("tests/model/programs/sleeper.go", "go")
        result = self.topdown("--function", "main.nap", "--", "./go")
        self.assertIsNone(result["model_error_percent"])
        self.assertIn("other goroutines", " ".join(result["notes"]))

    def test_a_second_run_that_differs_is_not_compared(self):
        result = self.topdown("--", "mkdir", "once")
        self.assertIsNone(result["model_error_percent"])
        self.assertIn("ended differently", " ".join(result["notes"]))

    def test_a_second_run_with_less_work_is_not_compared(self):
        count = '[ -e cached ] && n=300000 || n=3000000; : > cached; exec awk "BEGIN { while (i++ < $n); }"'
        result = self.topdown("--", "sh", "-c", count)
        self.assertIsNone(result["model_error_percent"])
        self.assertIn("did other work", " ".join(result["notes"]))

    def test_a_fatal_signal_is_noted(self):
        self.assertIn("killed by signal 6", str(self.topdown("--", "sh", "-c", "kill -ABRT $$", status=134)["notes"]))

    def test_piped_input_reaches_every_run(self):
        result = self.topdown("--", "sh", "-c", 'read line; echo "$line" >> seen', input="text\n")
        self.assertEqual((self.dir / "seen").read_text(), "text\n" * result["runs"])

    def test_a_running_process_is_modelled_and_not_timed(self):
        with subprocess.Popen(["sh", "-c", "echo; while :; do :; done"], stdout=subprocess.PIPE) as spinner:
            try:
                spinner.stdout.readline()
                outcome = self.zenscope("topdown", "--model", "--format", "json", "-o", "-", "--pid",
                                        spinner.pid, "--duration", "0.3", status=None)
            finally:
                spinner.kill()
        if "ptrace" in outcome.stderr and outcome.returncode:
            self.skipTest("this system forbids attaching to a sibling process")
        result = json.loads(outcome.stdout)
        self.assertEqual((result["runs"], result["model_error_percent"]), (1, None))

    def test_an_unknown_function_is_an_error(self):
        outcome = self.zenscope("topdown", "--model", "--function", "mixd", "--", self.subject, status=125)
        self.assertIn("mixed", outcome.stderr)


class Views(ModelCase):
    def view(self, name, *flags):
        self.zenscope("trace", *flags, "--function", "mixed", "--", self.subject, "mixed")
        result = self.json("report", "zenscope.trace", "--view", name)
        self.assertEqual(result["evidence"], "modelled")
        return {row["line"]: row for row in result["lines"]}

    def test_memory_gives_misses_by_level_and_line(self):
        lines = self.view("memory", "--memory")
        far, near = lines[line_of("far")], lines[line_of("near")]
        self.assertEqual(next(iter(lines)), line_of("far"))
        self.assertEqual((far["reads"], near["reads"]), (100000, 100000))
        # The array is 32 times the first level, and twice the second.
        self.assertAlmostEqual(far["l1_misses"], 97000, delta=1500)
        self.assertAlmostEqual(far["l2_misses"], 54000, delta=5000)
        self.assertEqual(far["l3_misses"], 0)
        self.assertLess(near["l1_misses"], 500)

    def test_branches_need_no_data_addresses(self):
        lines = self.view("branches")
        coin = lines.pop(line_of("coin"))
        self.assertEqual(coin["branches"], 100000)
        self.assertAlmostEqual(coin["mispredicted"], 50000, delta=1500)
        self.assertLess(sum(row["mispredicted"] for row in lines.values()), 50)
        outcome = self.zenscope("report", "zenscope.trace", "--view", "memory", status=1)
        self.assertIn("--memory", outcome.stderr)

    def test_last_and_thread_narrow_the_replay(self):
        self.zenscope("trace", "--function", "mixed", "--", self.subject, "threads")
        ask = ["report", "zenscope.trace", "--view", "branches"]
        both = self.json(*ask)
        self.assertEqual(self.json(*ask, "--last", 1000)["instructions"], 2000)
        self.assertEqual(2 * self.json(*ask, "--thread", 1)["branches"], both["branches"])


class Calibration(ModelCase):
    def test_a_file_of_release_0_1_opens_and_says_what_it_lacks(self):
        result = self.json("calibrate")
        figures = {row["parameter"]: row["value"] for row in result["parameters"]}
        self.assertEqual((result["measured"], figures["width"], figures["load_interval_256"]), (False, 4, 0.5))
        self.assertIn("assumed", " ".join(result["notes"]))

    def test_a_named_file_that_is_damaged_is_refused_and_left_alone(self):
        good = MACHINE.read_text()
        path = self.dir / "mine.json"
        self.env["ZENSCOPE_CALIBRATION"] = str(path)
        for text, cause in [("", "damaged"), (good[:300], "damaged"), ("[1]", "damaged"),
                            (good.replace('"width": 4', '"width": 0'), "width"),
                            (good.replace('"width": 4', '"width": NaN'), "width"),
                            (good.replace('"l3_bytes": 4194304', '"l3_bytes": 1e18'), "l3_bytes"),
                            (good.replace('"mispredict"', '"other"'), "mispredict"),
                            (good.replace('"version": 1', '"version": 99'), "version")]:
            path.write_text(text)
            self.assertIn(cause, self.zenscope("calibrate", status=1).stderr)
            self.assertEqual(path.read_text(), text)


if __name__ == "__main__":
    main()
