"""--slower-than."""

import json
import os
import signal

import harness
from tracing import PROGRAMS, Case, program

# Half of the nap, and far above what waiting for a core adds to another call.
SLOW = ("--function", "handle", "--slower-than", "200ms")


class SlowCalls(Case):
    def requests(self, *arguments, options=(), **more):
        result = self.trace(program("requests.c"), *arguments, options=(*SLOW, *options, "--format", "json"), **more)
        return json.loads(result.stderr)

    def test_it_keeps_the_slow_calls_whole_and_counts_the_rest(self):
        arguments = (3, 500, 130, 420)
        self.trace(program("requests.c"), *arguments, options=("--function", "handle"))
        whole = self.summary()["instructions"]
        for options in (("--backend", "recompile"), ("--memory",)):
            with self.subTest(options=options):
                result = self.requests(*arguments, options=options)
                self.assertEqual((result["calls"], result["fast_calls"]), (2, 498))
                summary = self.assert_complete()
                self.assertEqual((self.entries("handle"), self.entries("nap")), (2, 2))
                self.assertIn(f"498 others ran {whole - summary['instructions']:,} instructions",
                              " ".join(summary["notes"]))

    def test_naming_the_traced_function_again_changes_nothing(self):
        self.requests(3, 500, 130, 420)
        plain, named = (self.json("report", "t", "--view", "slowest", *more) for more in ((), SLOW[:2]))
        self.assertEqual([named[key] for key in ("calls", "median_ns", "slowest")], [500, plain["median_ns"], plain["slowest"]])
        self.assertIn("no usual call was kept", str(plain["notes"]))

    def test_slowest_numbers_and_measures_them_among_all_calls(self):
        self.requests(3, 500, 130, 420)
        slowest = self.json("report", "t", "--view", "slowest")
        self.assertEqual(sorted((row["call"], row["thread"]) for row in slowest["slowest"]), [(130, 2), (420, 2)])
        self.assertTrue(all("handle;nap" in row["cause"] for row in slowest["slowest"]))
        self.assertEqual((slowest["calls"], slowest["kept_calls"]), (500, 2))
        self.assertTrue(0 < slowest["median_ns"] < 2e8 < slowest["p999_ns"])
        self.assertEqual(self.json("report", "t", "--call", 420)["instructions"],
                         next(row["instructions"] for row in slowest["slowest"] if row["call"] == 420))
        self.assertIn("kept only some", self.zenscope("report", "t", "--call", 1, status=1).stderr)

    def test_the_stepper(self):
        """Each of its steps may wait for a core, so more calls can be slow."""
        result = self.requests(1, 4, 2, options=("--backend", "ptrace"))
        self.assertEqual((result["calls"] + result["fast_calls"], self.entries("nap")), (4, 1))

    def test_the_file_does_not_grow_with_fast_calls(self):
        few, many = (self.requests(1, count, 50)["bytes"] for count in (2000, 200000))
        self.assertLess(many, 1.5 * few)

    def test_no_slow_call_is_an_empty_trace_that_says_why(self):
        self.assertEqual(self.requests(1, 30)["calls"], 0)
        self.assertIn("30 others", " ".join(self.assert_complete()["notes"]))

    def test_a_call_that_crashes_or_is_suspended_is_kept(self):
        for argument, status in (("-20", 128 + signal.SIGILL), ("suspend", 0)):
            self.assertEqual(self.requests(1, 30, argument, status=status)["calls"], 1)
            self.assertIn("kept before they proved slow", " ".join(self.assert_complete()["notes"]))

    def test_goroutines_whose_stacks_grow(self):
        self.run_command(self.need("go"), "build", "-o", "requests", harness.ROOT / PROGRAMS / "requests.go",
                         env={**os.environ, "GOCACHE": str(harness.BUILD / "go-cache")})
        options = ("--function", "main.handle", *SLOW[2:], "--format", "json")
        result = json.loads(self.trace("./requests", options=options).stderr)
        self.assertEqual(result["calls"] + result["fast_calls"], 100)
        self.assertLess(result["calls"], 50)
        self.assertFalse(self.summary()["truncated"])
        self.assertEqual(self.csv("report", "t", "--view", "slowest")[0]["call"], "70")

    def test_bad_input(self):
        for options, words in ((("--function", "main", "--slower-than", "5"), "such as 5ms"),
                               (("--function", "main", "--slower-than", "0ms"), "above zero"),
                               (("--slower-than", "5ms"), "--function"),
                               ((*SLOW, "--backend", "lbr"), "--backend recompile")):
            result = self.trace("echo", "ran", options=options, status=125)
            self.assertEqual(result.stdout, "")
            self.assertIn(words, result.stderr)


if __name__ == "__main__":
    harness.main()
