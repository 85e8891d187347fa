"""sample --wall, against the times that the program measures itself."""

import collections
import subprocess

import harness
import surveys


def waits(*flags):
    return harness.compile_program("tests/survey/programs/waits.c", *flags)


class Wall(surveys.Case):
    def times(self, *arguments):
        """Nanoseconds under each function."""
        times = collections.Counter()
        for line in self.zenscope("report", "perf.data", "--wall", "--format", "folded", *arguments).stdout.splitlines():
            stack, _, ns = line.rpartition(" ")
            times.update(dict.fromkeys(stack.split(";"), int(ns)))
        return times

    def check_times(self, program):
        """A tick that comes late puts its time on the wrong side of a change, so a busy machine gets more tries."""
        for _ in range(5):
            self.sample("--wall", "--", program)
            measured = {name: int(ns) for name, ns in map(str.split, self.output.splitlines())}
            measured["contend"] = sum(measured.values())
            times = self.times()
            errors = {name: abs(times[name] / ns - 1) for name, ns in measured.items()}
            if max(errors.values()) < 0.2:
                break
        self.assertLess(max(errors.values()), 0.2, errors)
        self.assertNotIn("reach a root", self.notes("report", "perf.data"))

    def test_sleeping_computing_and_contending_get_their_time(self):
        self.check_times(waits())
        self.assertNotIn("main", self.times("--thread", "1"))
        first = self.csv("report", "perf.data", "--wall", "--view", "functions", "--thread", "0")[0]
        self.assertEqual(first["function"], "epoll_wait")
        # The timer may also catch the kernel at work under it.
        self.assertTrue(0.8 <= int(first["wall_ns"]) / self.times()["epoll_wait"] <= 1)
        self.assertEqual(self.shares("perf.data", "--thread", "0").most_common(1)[0][0], "epoll_wait")

    def test_frames_that_only_rbp_leads_out_of(self):
        self.check_times(waits("-O0"))

    def test_computing_that_no_tick_sees(self):
        self.sample("--wall", "-F", "200", "--", harness.compile_program("tests/survey/programs/unseen.c"))
        self.assertGreater(self.times()["burst"], int(self.output) / 2)

    def test_perf_reads_the_file(self):
        self.sample("--wall", "-F", "100", "--", waits())
        self.assertEqual(self.perf_counts("perf.data", "sym")["epoll_wait"], self.shares("perf.data")["epoll_wait"])

    def test_attaching_finds_a_thread_that_never_wakes(self):
        server = subprocess.Popen([waits(), "for ever"], stdout=subprocess.PIPE)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        server.stdout.readline()
        made = self.sample("--wall", "--pid", server.pid, "--duration", "0.3")
        self.assertIsNone(server.poll())
        self.assertGreater(self.times()["contend"], 0.1e9)
        self.assertGreaterEqual(made["waiting_seconds"] + 0.001, self.times()["contend"] / 1e9)

    def test_what_does_not_go_with_it(self):
        for options, cause in [(("-e", "cpu-clock"), "drop -e"), (("-a",), "drop -e"), (("-F", "5000"), "1000 Hz at most"),
                               (("--call-graph", "fp"), "always unwinds")]:
            self.assertIn(cause, self.zenscope("sample", "--wall", *options, "--", "true", status=125).stderr)
        self.sample("-e", "cpu-clock:u", "--", surveys.busy())
        self.assertIn("sample --wall", self.zenscope("report", "perf.data", "--wall", status=1).stderr)


if __name__ == "__main__":
    harness.main()
