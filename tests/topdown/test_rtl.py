"""The SystemVerilog classifier: its own testbench, and its tallies against the C partition."""

import collections
import random

import harness

BUCKETS = ["retiring", "frontend", "bad_speculation", "core", "memory"]


class Classifier(harness.Case):
    def build(self, sources):
        self.need("vvp")
        self.run_command(self.need("iverilog"), "-g2012", *sources)

    def setUp(self):
        super().setUp()
        self.sources = sorted((harness.ROOT / "rtl").glob("*.sv"))
        self.build(self.sources)

    def tally(self, codes):
        (self.dir / "stream").write_text("".join(f"{code}\n" for code in codes))
        output = self.run_command("vvp", "a.out", "+stream=stream").stdout
        line = next(line for line in output.splitlines() if line.startswith("tally"))
        return {key: int(value) for key, value in (word.split("=") for word in line.split()[1:])}

    def test_the_testbench_passes(self):
        output = self.run_command("vvp", "a.out").stdout
        for part in ["exclusive for all 8 codes", "100 slots, with IPC 1.40", "PASS"]:
            self.assertIn(part, output)

    def test_the_testbench_catches_overlapping_outputs(self):
        design, bench = self.sources
        broken = self.dir / "broken.sv"
        broken.write_text(design.read_text().replace("code == MEMORY", "code >= MEMORY"))
        self.build([broken, bench])
        result = self.run_command("vvp", "a.out", status=None)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("code 5", result.stdout)

    def test_reserved_codes_reach_no_bucket(self):
        self.assertEqual(self.tally([5, 6, 7, 2]),
                         {**dict.fromkeys(BUCKETS, 0), "slots": 4, "bad_speculation": 1})

    def test_random_streams_agree_with_the_partition(self):
        chance = random.Random(6)
        for _ in range(12):
            cycles = chance.randrange(50, 500)
            codes = chance.choices(range(5), [chance.random() for _ in BUCKETS], k=4 * cycles)
            tally = self.tally(codes)
            wanted = collections.Counter(BUCKETS[code] for code in codes)
            self.assertEqual([tally[b] for b in BUCKETS], [wanted[b] for b in BUCKETS])

            # The partition is fed from the stream itself, not from the hardware's tallies.
            shares = ",".join(f"{b}={100 * wanted[b] / len(codes)!r}" for b in BUCKETS)
            result = self.json("topdown", "--width", 4, "--cycles", cycles, "--shares", shares)
            shown = {**result["buckets"], **result["level2"]}
            self.assertEqual(result["slots"], tally["slots"])
            self.assertAlmostEqual(result["ipc"], tally["retiring"] / cycles, delta=0.001)
            self.assertEqual(shown["unattributed"], 0)
            for bucket in BUCKETS:
                self.assertAlmostEqual(shown[bucket], 100 * tally[bucket] / tally["slots"],
                                       delta=0.1001)


if __name__ == "__main__":
    harness.main()
