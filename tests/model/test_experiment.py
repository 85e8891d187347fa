"""The experiment command. What its statistics conclude is tested on made-up timings elsewhere."""

import json
import os
import signal

from harness import Case, compile_program, main


class Experiment(Case):
    def experiment(self, vary, *arguments, runs=3, **options):
        self.last = self.zenscope("experiment", "--vary", vary, "--runs", runs, "--format", "json",
                                  "-o", "out", *arguments, **options)
        return json.loads((self.dir / "out").read_text())

    def refusal(self, *arguments):
        return self.zenscope("experiment", *arguments, status=125).stderr

    def test_variants_take_turns_after_a_warm_up(self):
        result = self.experiment("x=a,b,c", "--", "sh", "-c", "printf {x} >> log", runs=20)
        log = (self.dir / "log").read_text()
        rounds = [log[i:i + 3] for i in range(0, len(log), 3)]
        self.assertEqual([sorted(order) for order in rounds], [["a", "b", "c"]] * 21)
        self.assertGreater(len(set(rounds)), 1)
        self.assertEqual([variant["value"] for variant in result["variants"]], ["a", "b", "c"])
        self.assertEqual(result["variants"][0]["change_percent"], 0)
        for variant in result["variants"]:
            low, high = variant["interval"]
            self.assertTrue(low <= variant["change_percent"] <= high and variant["seconds"] > 0)
        self.assertEqual(result["conclusive"],
                         any(v["verdict"] in ["faster", "slower"] for v in result["variants"]))
        self.assertFalse(result["output_differs"])

    def test_a_function_in_go_is_incomplete(self):
        self.build_go("tests/model/programs/sleeper.go", "go")
        result = self.experiment("x=a,b", "--function", "main.nap", "--", "./go", "{x}")
        self.assertRegex(" ".join(result["reasons"]), "goroutines.*--exact")

    def test_values_stay_text(self):
        result = self.experiment(r"x=a\,b, $(false) {x};,", "--", "echo", "<{x}|{x}>")
        values = ["a,b", "$(false) {x};", ""]
        self.assertEqual([variant["value"] for variant in result["variants"]], values)
        self.assertEqual(self.last.stdout, "".join(f"<{v}|{v}>\n" for v in values))

    def test_different_output_is_warned_of(self):
        result = self.experiment("x=1,1,2", "--quiet", "--", "echo", "{x}")
        self.assertEqual(self.last.stdout, "")
        self.assertEqual([v["output_differs"] for v in result["variants"]], [False, False, True])
        self.assertIn("output differs between x=1 and x=2", " ".join(result["notes"]))

    def test_every_run_gets_the_same_input(self):
        text = "".join(f"{n}\n" for n in range(50000))
        (self.dir / "input").write_text(text)
        command = ["x=a,b", "--", "sh", "-c", "cmp - input # {x}"]
        self.assertFalse(self.experiment(*command, input=text)["truncated"])
        with open(self.dir / "input") as file:
            self.experiment(*command, stdin=file)

    def test_a_pipe_that_stays_open_holds_nothing_up(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        self.experiment("x=a,b", "--", "true", "{x}", stdin=reader)

    def test_input_that_only_later_runs_want_is_reported(self):
        result = self.experiment("x=head,wc", "--", "{x}", input="line\n" * 200000)
        self.assertIn("piped input", " ".join(result["reasons"]))

    def test_a_function_is_timed_alone_and_may_be_what_varies(self):
        program = compile_program("tests/model/programs/subject.c")
        result = self.experiment("f=phases,phase?", "--function", "{f}", "--", program, "phases")
        self.assertEqual([variant["calls"] for variant in result["variants"]], [1, 1])
        self.assertGreater(result["stop_seconds"], 0)

    def test_a_function_too_short_or_unknown_is_refused(self):
        program = compile_program("tests/model/programs/subject.c")
        command = ["--vary", "x=tiny,tiny", "--", program, "{x}"]
        self.assertIn("tiny is too short to time", self.refusal("--function", "tiny", *command))
        self.assertIn("never", self.refusal("--function", "phases", *command))
        self.assertIn("phases", self.refusal("--function", "phasez", *command))

    def test_bad_usage_runs_nothing(self):
        for flags, cause in [(["--vary", "x=1,2", "--vary", "y=1,2"], "one cause at a time"),
                             (["--vary", "y=1,2"], "never uses {y}"), (["--vary", "x=1"], "one value"),
                             (["--vary", "1,2"], "NAME=A,B"), ([], "nothing to vary"),
                             (["--vary", "x=" + "1," * 100], "at most 64"),
                             (["--vary", "x=1,2", "--runs", "1"], "--runs")]:
            self.assertIn(cause, self.refusal(*flags, "--", "touch", "ran{x}"))
        self.assertEqual(list(self.dir.iterdir()), [])

    def test_a_failing_run_ends_it(self):
        said = self.refusal("--vary", "x=0,3", "--", "sh", "-c", "exit {x}")
        self.assertIn("x=3 failed with exit status 3", said)
        said = self.refusal("--vary", "x=a,b", "--", "sh", "-c", "mkdir {x} || echo why >&2 && mkdir {x}/b")
        self.assertIn("why", said)
        self.assertIn("signal 9", self.refusal("--vary", "x=0,9", "--", "sh", "-c", "kill -{x} $$"))
        self.zenscope("experiment", "--vary", "x=true,./absent", "--", "{x}", status=127)

    def test_an_interrupt_keeps_the_rounds_so_far(self):
        script = "printf {x} >> log; [ $(wc -c < log) -lt 11 ] || kill -INT $PPID"
        result = self.experiment("x=a,b", "--", "sh", "-c", script, runs=100, status=130,
                                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.assertEqual((result["runs"], result["truncated"]), (4, True))


if __name__ == "__main__":
    main()
