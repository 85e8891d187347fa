"""Many threads, a timer signal and code being rewritten, on one core and on all."""

import json
import os
import re

import harness
from tracing import Case, program

STRESS_RUNS = int(os.environ.get("ZS_STRESS_RUNS", 3))


class Stress(Case):
    def check_instructions(self, counted):
        """The trace agrees with what the program counted itself."""
        for function in ("on_timer", "compare"):
            self.assertEqual(self.entries(function), counted[function], function)
        generated = self.csv("report", "t", "--view", "functions", "--module", "*memfd:code*")
        self.assertEqual(sum(int(row["instructions"]) for row in generated), 5 * counted["generated"])
        listing = self.zenscope("report", "t", "--view", "insns", "--thread", 1, "--module", "*memfd:code*",
                                "--top", 1000).stdout
        own_values = re.findall(r"\$(-?0x[0-9a-f]+), %eax", listing, re.IGNORECASE)[::2]
        self.assertEqual(sum(int(value, 16) for value in own_values) % 2**32, counted["patched"])

    def test_stress(self):
        for seed in range(STRESS_RUNS):
            for pin in ((), ("taskset", "-c", min(os.sched_getaffinity(0)))):
                with self.subTest(seed=seed, pin=pin):
                    command = (program("stress.c"), seed)
                    traced = self.run_command(*pin, harness.ZENSCOPE, "trace", "-o", "t", "--", *command)
                    self.assertEqual(traced.stdout, self.run_command(*command).stdout)
                    self.assertEqual(self.assert_complete()["threads"], 27)
                    self.check_instructions(json.loads(traced.stderr.splitlines()[0]))


if __name__ == "__main__":
    harness.main()
