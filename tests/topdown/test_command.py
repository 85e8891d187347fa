"""topdown from typed shares, and from the counters of each simulated CPU."""

import json
import os

import harness

EXAMPLE = ["topdown", "--width", "4", "--cycles", "1e9", "--shares",
           "retiring=35,frontend=20,bad_speculation=10,core=15,memory=20"]


class Typed(harness.Case):
    def test_json(self):
        result = self.json(*EXAMPLE)
        wanted = {"evidence": "given", "width": 4, "cycles": 10**9, "slots": 4 * 10**9, "ipc": 1.4,
                  "cpi": 0.714, "consistent": True, "hypothesis": "memory", "ipc_ceiling": 2.2,
                  "headroom": 0.8}
        self.assertEqual({key: result[key] for key in wanted}, wanted)
        self.assertEqual(result["buckets"], {"retiring": 35, "frontend": 20, "bad_speculation": 10,
                                             "backend": 35, "smt_contention": None, "unattributed": 0})

    def test_text(self):
        output = self.zenscope(*EXAMPLE).stdout
        for part in ["4,000,000,000", "1.40", "0.714", "57% of backend", "Hypothesis: memory",
                     "Upper bound", "ceiling 2.20", "headroom 0.80", "Halve the working set"]:
            self.assertIn(part, output)
        self.assertNotIn("verdict", output.lower())

    def test_csv(self):
        rows = {row["bucket"]: row for row in self.csv(*EXAMPLE)}
        self.assertEqual((rows["memory"]["parent"], rows["memory"]["percent"]), ("backend", "20.0"))

    def test_bad_figures_are_bad_input(self):
        for index, value in [(2, "0"), (2, "-4"), (4, "0"), (4, "nan"), (4, "inf"), (4, "1e999"),
                             (6, "retiring=99")]:
            words = [*EXAMPLE[:index], value, *EXAMPLE[index + 1:]]
            self.assertIn(EXAMPLE[index - 1][2:], self.zenscope(*words, status=1).stderr)

    def test_sources_do_not_mix(self):
        for words in [["topdown"], EXAMPLE[:5], [*EXAMPLE, "--from", "x"], [*EXAMPLE, "--model"],
                      ["topdown", "--from", "-", "--cpu", "zen9"]]:
            self.zenscope(*words, status=2)


class Live(harness.Case):
    """The figures are those of the workload in tests/sim/counting.h."""

    def topdown(self, machine, *words, status=0):
        self.run_command(harness.ZENSCOPE_SIM, "topdown", "--format", "json", "-o", "out", *words,
                         env={**os.environ, "ZS_SIM": machine}, status=status)
        return json.loads((self.dir / "out").read_text())

    def test_zen(self):
        for machine, width in [("zen4", 6), ("zen5,watchdog", 8), ("zen6,root", 8),
                               ("zen5,guest", 8), ("zen4,taken=3", 6)]:
            with self.subTest(machine):
                result = self.topdown(machine, "--", "sh", "-c", "echo >> runs; exit 3", status=3)
                self.assertEqual(list(result["buckets"].values()), [25, 15, 10, 45, 5, 0])
                self.assertEqual(result["level2"], {
                    "fastpath": 20, "microcode": 5, "frontend_latency": 10, "frontend_bandwidth": 5,
                    "mispredicts": 9, "restarts": 1, "core": 9, "memory": 36})
                self.assertEqual([result[k] for k in ("evidence", "width", "ipc", "hypothesis")],
                                 ["counted", width, 1.25, "memory"])
        self.assertEqual((self.dir / "runs").read_text(), "\n" * 5)

    def test_intel(self):
        for machine, width, hypothesis in [("skylake", 4, "backend"), ("skylake,smt", 4, "backend"),
                                           ("icelake", 5, "backend"), ("goldencove", 6, "memory")]:
            with self.subTest(machine):
                result = self.topdown(machine, "--", "true")
                self.assertEqual(list(result["buckets"].values()), [25, 15, 10, 50, None, 0])
                self.assertEqual((result["width"], result["hypothesis"]), (width, hypothesis))

    def test_zen3_has_only_overlapping_stalls(self):
        result = self.topdown("zen3", "--", "true")
        self.assertEqual(set(result["buckets"].values()), {None})
        self.assertTrue(result["overlapping"])
        self.assertEqual([stall["percent_of_cycles"] for stall in result["stalls"][:2]], [60, 70])

    def test_a_run_too_short_for_every_group_is_partial(self):
        result = self.topdown("zen4,ticks=1", "--", "true")
        self.assertTrue(result["truncated"] and result["partial"])
        self.assertIsNone(result["buckets"]["retiring"])

    def test_an_unlisted_model_states_the_assumption(self):
        result = self.topdown("zen5,model=0x30", "--", "true")
        self.assertIn("Zen 5", " ".join(result["notes"]))

    def test_function(self):
        program = harness.compile_program("tests/counter/programs/calls.c", "-ldl")
        result = self.topdown("zen4", "--function", "touch", "--", program, "plain")
        self.assertEqual(result["buckets"]["backend"], 45)
        self.assertEqual(result["cycles"], 3 * 12 * 80000)


if __name__ == "__main__":
    harness.main()
