"""roofline, on kernels with known answers and the made-up core of machine.json."""

import json
import os
import re
from pathlib import Path

from harness import ROOT, Case, compile_program, main

FLAGS = Path("/proc/cpuinfo").read_text().split()
WIDEST = 512 if "avx512f" in FLAGS else 256 if "avx" in FLAGS else 128
TIMES = 1000
ELEMENTS = 1 << 20


class Roofline(Case):
    def setUp(self):
        super().setUp()
        self.env = {**os.environ, "ZENSCOPE_CALIBRATION": str(ROOT / "tests/model/machine.json")}
        self.kernels = compile_program("tests/model/programs/kernels.c")

    def output(self, name, *arguments, format="json", timed=False):
        """Unless `timed`, a second run fails at once, which leaves the model's own time."""
        once = [] if timed else ["sh", "-c", 'mkdir "$0" && exec "$@"', "-".join(map(str, (name, format, *arguments)))]
        self.zenscope("roofline", "--format", format, "-o", "out", "--function", name, "--", *once,
                      self.kernels, name, *arguments, env=self.env)
        return (self.dir / "out").read_text()

    def roofline(self, *arguments, **options):
        return json.loads(self.output(*arguments, **options))

    def assert_operations(self, name, feature, expected):
        if feature not in FLAGS:
            self.skipTest(f"this CPU has no {feature}")
        result = self.roofline(name)
        self.assertEqual({(row["precision"], row["width"]): row["flops"] for row in result["operations"]},
                         expected)
        self.assertEqual(result["flops"], sum(expected.values()))
        self.assertEqual(result["evidence_of"]["flops"], "exact")

    def test_sse(self):
        self.assert_operations("sse", "sse2", {("double", "scalar"): 2 * TIMES, ("single", "scalar"): TIMES,
                                               ("double", "128"): 2 * TIMES, ("single", "128"): 4 * TIMES})

    def test_x87(self):
        self.assert_operations("x87", "fpu", {("extended", "scalar"): 2 * TIMES})

    def test_avx(self):
        self.assert_operations("avx", "avx2", {("double", "scalar"): 2 * TIMES, ("single", "256"): 16 * TIMES,
                                               ("double", "256"): 4 * TIMES})

    def test_avx512(self):
        self.assert_operations("avx512", "avx512f", {("double", "512"): 16 * TIMES, ("single", "512"): 16 * TIMES,
                                                     ("double", "scalar"): TIMES})

    def test_only_the_lanes_that_a_mask_selects_count(self):
        self.assert_operations("masked", "avx512f", {
            ("double", "512"): 2 * 3 * TIMES, ("double", "scalar"): TIMES // 2,
            ("single", "512"): sum(bin(i).count("1") for i in range(TIMES))})

    def test_the_working_set_decides_which_levels_move_bytes(self):
        # Beyond L1 each element costs three fills and a write-back.
        for kib, reached, bound in [(4, 0, "l1"), (64, 1, "l2"), (512, 2, "l3"), (8192, 3, "dram")]:
            with self.subTest(kib):
                result = self.roofline("triad", kib)
                self.assertEqual((result["flops"], result["bound"]), (ELEMENTS, bound))
                self.assertAlmostEqual(result["bytes"]["l1"], 24 * ELEMENTS, delta=100)
                for depth, level in enumerate(["l2", "l3", "dram"], 1):
                    self.assertAlmostEqual(result["bytes"][level] / ELEMENTS, 32 * (depth <= reached),
                                           delta=2.5, msg=level)
        # Three lines at 10 cycles and 4 more for the write-back, for 8 operations, at 3 GHz.
        self.assertAlmostEqual(result["roofs"]["dram"], 8 / 34 * 3, delta=0.02)
        self.assertAlmostEqual(result["intensity"], 1 / 32, delta=0.001)
        self.assertAlmostEqual(result["percent_of_roof"], 100, delta=15)
        self.assertLess(result["vectorising_gain"], 1.2)
        self.assertGreater(result["locality_gain"], 2)
        self.assertEqual(result["evidence_of"]["seconds"], "modelled")
        self.assertIn("unknown error", " ".join(result["notes"]))

    def test_each_hot_function_has_its_own_roof(self):
        result = self.roofline("both", 8192, timed=True)
        functions = {row["function"]: row for row in result["functions"]}
        self.assertEqual({name: (row["flops"], row["bound"]) for name, row in functions.items()},
                         {"triad": (ELEMENTS, "dram"), "divisions": (200000, "compute")})
        # The made-up core takes two passes over 512 bits.
        self.assertGreater(functions["divisions"]["vectorising_gain"], 1)
        self.assertLessEqual(functions["divisions"]["vectorising_gain"], min(WIDEST, 256) / 64)
        self.assertEqual(functions["divisions"]["locality_gain"], 1)
        left = sum(row["percent"] / row["vectorising_gain"] for row in functions.values())
        self.assertLessEqual(result["vectorising_gain"], 100 / left + 0.02)
        self.assertEqual(result["evidence_of"]["seconds"], "counted")
        self.assertAlmostEqual(result["gflops"] * result["seconds"] * 1e9 / result["flops"], 1, delta=0.01)

    def test_code_without_arithmetic_gets_a_sentence(self):
        result = self.roofline("integers")
        self.assertEqual((result["flops"], result["bound"], result["runs"]), (0, None, 1))
        self.assertIn("no floating-point arithmetic", self.output("integers", format="text"))

    def test_the_page_draws_the_roofs_and_no_empty_plot(self):
        self.need("chromium")
        drawn = self.drawn(self.output("both", 8192, format="html"))
        self.assertEqual(re.findall(r'<g class="(\w+) binds"', drawn), ["dram"])
        self.assertEqual(drawn.count("<circle"), 4)
        self.assertNotIn("NaN", drawn)
        self.assertIn(">divisions<", drawn)
        drawn = self.drawn(self.output("integers", format="html"))
        self.assertNotIn("<svg", drawn)
        self.assertIn("no floating-point arithmetic", drawn)

    def drawn(self, page):
        return re.search(r'<main id="main">.*</main>', self.browse(page), re.S)[0]


if __name__ == "__main__":
    main()
