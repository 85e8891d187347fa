"""The data accesses of a `rep` that a signal interrupts."""

import signal

import harness
from tracing import BACKENDS, Case, program

WAYS = [("--backend", backend, "--function", "copy") for backend in BACKENDS] + [()]


class Repeats(Case):
    def test_it_lists_all_that_it_passed_over(self):
        for case in ("faults", "timer"):
            for way in WAYS:
                with self.subTest(case=case, way=way):
                    made = self.trace(program("repeats.c", "-static"), case, options=("--memory", *way)).stdout
                    self.assert_complete()
                    listed = self.run_command(harness.BUILD / "tests" / "list-accesses", "t").stdout
                    accesses = [line.split(" ", 1)[1] for line in listed.splitlines()]
                    self.assertEqual([accesses.count(line) for line in made.splitlines()], [1, 1])

    def test_one_that_is_never_finished_truncates(self):
        for way in WAYS:
            self.trace(program("repeats.c", "-static"), "overruns", options=("--memory", *way),
                       status=128 + signal.SIGSEGV)
            self.assertIn("cut a rep instruction short", self.summary()["reasons"][0])


if __name__ == "__main__":
    harness.main()
