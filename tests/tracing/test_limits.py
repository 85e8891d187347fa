"""A program's limits and address space stay its own, and a limit that ends tracing is named."""

import resource
import signal
import subprocess
import time
from pathlib import Path

import harness
from tracing import Case, program


class Limits(Case):
    def assert_let_go(self, words, *command):
        self.assertIn(words, " ".join(self.assert_transparent(*command)["reasons"]))

    def test_mlockall(self):
        if self.run_command(program("limits.c"), "locks_all").stdout != "0\n":
            self.skipTest("the limit on locked memory is too small even natively")
        self.assert_let_go("ulimit -l", "prlimit", "--memlock=8388608", program("limits.c"), "locks_all")

    def test_a_limit_on_address_space_that_bites(self):
        for case in ("lowers_its_limit", "maps_up_to_its_limit", "remaps_up_to_its_limit",
                     "breaks_up_to_its_limit"):
            with self.subTest(case=case):
                self.assert_let_go("ulimit -v", program("limits.c"), case)

    def test_a_stack_that_grows_up_to_that_limit(self):
        if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
            self.skipTest("the stack has a hard limit")
        for case in ("grows_its_stack_up_to_its_limit", "grows_its_stack_among_threads"):
            with self.subTest(case=case):
                self.assert_let_go("ulimit -v", program("limits.c"), case)
        self.trace(program("limits.c"), "overflows_its_stack", status=128 + signal.SIGSEGV)
        self.assert_complete()

    def test_a_limit_that_does_not_bite_costs_nothing(self):
        self.assert_followed(program("limits.c"), "stays_under_its_limit")
        self.assert_followed("sh", "-c", "ulimit -v 1000000; ls /")

    def test_an_inherited_limit_is_named(self):
        if harness.SANITIZED:
            self.skipTest("AddressSanitizer cannot run under such a limit")
        for mib in range(40, 140, 15):
            result = self.run_command("prlimit", f"--as={mib << 20}", harness.ZENSCOPE, "trace", "-o", "t", "--",
                                      program("processes.c"), "threads", status=None)
            self.assertIn("ulimit -v", result.stderr)

    def test_freed_ranges_stay_free(self):
        self.assert_followed(program("limits.c"), "takes_back_what_it_freed")
        self.assert_followed(self.need("stress-ng"), "--mmap", 1, "--mmap-ops", 5, "--mmap-bytes", "1m", "-q")

    def test_running_out_of_descriptors_is_named(self):
        self.assert_let_go("ulimit -n", program("limits.c"), "forks_with_no_descriptor_left")
        for files in range(30, 33):
            self.run_command("prlimit", f"--nofile={files}", harness.ZENSCOPE, "trace", "-o", "t", "--",
                             program("limits.c"), "has_many_children")
            self.assertIn("ulimit -n", self.summary()["reasons"][0])

    def test_children_outlive_a_tracer_that_is_killed_while_it_sets_them_up(self):
        with subprocess.Popen([program("limits.c"), "keeps_forking"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, bufsize=0) as forker:
            def ask():
                forker.stdin.write(b"\n")
                self.assertEqual(forker.stdout.readline(), b"\n")

            for attempt in range(12):
                ask()
                tracer = subprocess.Popen([harness.ZENSCOPE, "trace", "--pid", str(forker.pid), "-o", "t"],
                                          cwd=self.dir)
                while f"TracerPid:\t{tracer.pid}" not in Path(f"/proc/{forker.pid}/status").read_text():
                    self.assertIsNone(tracer.poll())
                time.sleep(attempt * 0.002)
                tracer.kill()
                tracer.wait()
            ask()
        self.assertEqual(forker.returncode, 0)


if __name__ == "__main__":
    harness.main()
