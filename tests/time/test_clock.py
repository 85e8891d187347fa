"""The clock of a trace, in programs that make it hard to keep."""

import subprocess
import time

import harness
from timing import MS, Case, program

WAIT = 50 * MS
CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


class Clock(Case):
    def check_jobs(self, elapsed, *options):
        """The fourth of five jobs sleeps for two waits."""
        rows = self.rows("slowest", *options)
        self.assertEqual(len(rows), 5)
        slow = max(rows, key=lambda row: row["syscall_ns"])
        self.assertEqual(slow["call"], 3)
        self.assertGreater(slow["wall_ns"], 2 * WAIT * 0.999)
        self.assertLess(slow["start_ns"] + slow["wall_ns"], elapsed)
        return slow

    def run_case(self, case, *options, prefix=()):
        """Returns how long it took."""
        start = time.monotonic_ns()
        self.run_command(*prefix, harness.ZENSCOPE, "trace", *options, "-o", "t", "--", program("clocks"), case)
        return time.monotonic_ns() - start

    def test_each_way_of_tracing_has_it(self):
        for options in (("--backend", "ptrace", "--function", "job"), ("--function", "job"), ("--memory",),
                        ("--memory", "--function", "job"), ("--limit", "100000000"), ("--ring", "1M")):
            with self.subTest(options=options):
                slow = self.check_jobs(self.run_case("jobs", *options), "--function", "job")
                self.assertGreater(slow["syscall_ns"], 2 * WAIT * 0.999)

    def test_the_time_between_calls_belongs_to_none(self):
        self.run_case("gaps", "--function", "job")
        rows = sorted(self.rows("slowest"), key=lambda row: row["call"])
        self.assertLess(max(row["computing_ns"] for row in rows), WAIT)
        self.assertGreater(rows[2]["start_ns"] - rows[1]["start_ns"] - rows[1]["wall_ns"], 2 * WAIT * 0.999)

    def test_a_call_that_signals_interrupt_keeps_its_time(self):
        self.check_jobs(self.run_case("interrupted"), "--function", "job")
        self.assertGreater(sum(row["count"] for row in self.waits("nanosleep", "doze")), 1)

    def test_a_program_may_forbid_the_counter(self):
        elapsed = self.run_case("forbidden")
        slow = self.check_jobs(elapsed, "--function", "job")
        self.assertGreater(slow["start_ns"], WAIT)
        self.assertFalse(self.json("report", "t")["truncated"])

    def test_it_may_have_done_so_before_an_attach(self):
        with subprocess.Popen([program("clocks"), "forbidden_before_attach"], stdout=subprocess.PIPE) as target:
            try:
                target.stdout.read(1)
                self.zenscope("trace", "--pid", target.pid, "--duration", "0.3", "-o", "t")
                self.assertIsNone(target.poll())
            finally:
                target.kill()
        self.assertIsNone(self.json("report", "t")["signal"])
        self.assertGreater(self.json("report", "t", "--view", "waits")["syscall_ns"], 0)

    def test_a_counter_that_the_kernel_distrusts_is_not_used(self):
        (self.dir / "source").write_text("hpet\n")
        prefix = ("unshare", "-rm", "sh", "-c", f'mount --bind source {CLOCKSOURCE} && exec "$@"', "sh")
        if self.run_command(*prefix, "true", status=None).returncode != 0:
            self.skipTest("cannot make a mount namespace")
        slow = self.check_jobs(self.run_case("jobs", prefix=prefix), "--function", "job")
        self.assertGreater(slow["syscall_ns"], 2 * WAIT * 0.999)

    def test_processes_share_it(self):
        self.run_case("processes")
        wait = self.waits("futex", "wait_for_child")[0]
        self.assertIn("wake_parent", wait["woken_by"])
        self.assertEqual((wait["thread"], wait["woken_by_thread"]), (0, 1))

    def test_preemption_is_not_computing(self):
        self.run_case("crowded")
        both = [self.json("report", "t", "--view", "waits", "--thread", thread) for thread in (0, 1)]
        # While one computes, the other is preempted, waits for us, or has not begun.
        self.assertGreater(both[0]["preempted_ns"] + both[1]["preempted_ns"], 0)
        self.assertGreater(both[0]["preempted_ns"] + both[0]["tracer_ns"] + both[0]["syscall_ns"],
                           both[1]["computing_ns"] * 0.8)

    def test_a_stop_is_not_the_tracers_pause(self):
        self.run_case("stopped")
        self.assertGreater(self.json("report", "t", "--view", "waits", "--thread", 1)["preempted_ns"], WAIT)

    def test_a_suspended_call_is_one_call(self):
        scope = ("--function", "fiber_job")
        for tracing, reporting in ((scope, ()), ((*scope, "--backend", "ptrace"), ()), ((), scope)):
            with self.subTest(tracing=tracing):
                self.run_case("suspended", *tracing)
                first, second = sorted(self.rows("slowest", *reporting), key=lambda row: row["call"])
                self.assertGreater(first["suspended_ns"], second["suspended_ns"] + 2 * WAIT * 0.999)
                self.assertEqual((first["activity"], first["partial"]), ("suspended", "false"))
                self.assertGreater(second["instructions"], first["instructions"] + 3000)
                for call in (first, second):
                    summary = self.json("report", "t", *reporting, "--call", call["call"])
                    self.assertEqual(summary["instructions"], call["instructions"])

    def test_no_system_call_is_lost_where_they_crowd(self):
        self.run_case("unrolled")
        self.assertEqual(sum(row["count"] for row in self.waits("getppid", "main")), 40_000)
        self.assertFalse(self.json("report", "t")["truncated"])


if __name__ == "__main__":
    harness.main()
