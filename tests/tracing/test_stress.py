"""Many threads, a timer signal and code being rewritten, on one core and on all."""

import os

import harness
from tracing import Case, program

STRESS_RUNS = int(os.environ.get("ZS_STRESS_RUNS", 3))


class Stress(Case):
    def test_stress(self):
        for seed in range(STRESS_RUNS):
            for pin in ((), ("taskset", "-c", min(os.sched_getaffinity(0)))):
                with self.subTest(seed=seed, pin=pin):
                    command = (program("stress.c"), seed)
                    traced = self.run_command(*pin, harness.ZENSCOPE, "trace", "-o", "t", "--", *command)
                    self.assertEqual(traced.stdout, self.run_command(*command).stdout)
                    self.assertEqual(self.assert_complete()["threads"], 27)


if __name__ == "__main__":
    harness.main()
