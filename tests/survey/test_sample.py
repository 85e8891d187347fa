"""The sample command: with the real timer on our own children, and on simulated machines."""

import os
import signal
import subprocess
import time

import harness
import surveys

TIMER = ("-e", "cpu-clock:u")


class Timer(surveys.Case):
    def test_the_hot_function_of_each_routine_and_perf_agrees(self):
        speed = harness.compile_program("bench/workloads/speed.c", "-lz")
        for routine, scale, hot in [("loop", 100, "work_loop"), ("fib", 100, "fib"), ("sort", 60, "msort|compare_ints|qsort|libc"),
                                    ("interp", 100, "work_interp"), ("deflate", 60, "libz"), ("matmul", 100, "work_matmul")]:
            with self.subTest(routine):
                made = self.sample(*TIMER, "--", speed, routine, scale)
                first = self.csv("report", "perf.data", "--view", "functions")[0]
                self.assertRegex(f"{first['function']} {first['module']}", hot)
                self.assertEqual(self.json("report", "perf.data")["samples"], made["samples"])
                self.assertEqual(self.perf_counts("perf.data", "dso"), self.shares("perf.data", key="module"))
                if first["module"] == "speed":
                    self.assertEqual(self.perf_counts("perf.data", "sym")[first["function"]], int(first["samples"]))

    def test_the_default_lane_says_why(self):
        made = self.sample("--", surveys.busy())
        self.assertIn(made["lane"], ("ibs", "cycles", "timer"))
        self.assertEqual("no ibs lane" in made["reason"], made["lane"] != "ibs")
        self.assertEqual(self.shares("perf.data").most_common(1)[0][0], "in_main")

    def test_threads_children_execs_and_chains(self):
        self.sample(*TIMER, "-g", "--", surveys.busy(), "family")
        self.assertEqual({name for name, _ in self.shares("perf.data").most_common(3)}, {"in_main", "in_thread", "in_child"})
        self.assertEqual(self.shares("perf.data", "--thread", "1").most_common(1)[0][0], "in_thread")
        self.assertIn("main;outer;in_main ", self.zenscope("report", "perf.data", "--format", "folded").stdout)
        line = self.csv("report", "perf.data", "--view", "lines")[0]
        self.assertEqual((line["function"], line["inlined_into"]), ("inlined_spin", "in_main"))
        listing = self.csv("report", "perf.data", "--view", "annotate", "--function", "in_child")
        self.assertEqual(sum(int(row["count"]) for row in listing), self.shares("perf.data")["in_child"])

    def start_server(self):
        server = subprocess.Popen([surveys.busy(), "server", "20000"], stdout=subprocess.PIPE)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        server.stdout.readline()
        return server

    def test_attaching_takes_the_running_threads_and_lets_them_go(self):
        server = self.start_server()
        self.sample(*TIMER, "--pid", server.pid, "--duration", "0.4")
        self.assertIsNone(server.poll())
        self.assertEqual({name for name, _ in self.shares("perf.data").most_common(2)}, {"in_main", "in_thread"})

    def test_ctrl_c_keeps_the_recording(self):
        self.need_timer()
        command = [harness.ZENSCOPE, "sample", *TIMER, "--pid", str(self.start_server().pid)]
        with subprocess.Popen(command, cwd=self.dir, stderr=subprocess.DEVNULL) as sampler:
            while sampler.poll() is None and sum(path.stat().st_size for path in self.dir.iterdir()) < 4000:
                time.sleep(0.02)
            sampler.send_signal(signal.SIGINT)
        self.assertEqual(sampler.returncode, 0)
        self.assertFalse(self.json("report", "perf.data")["truncated"])

    def test_the_program_keeps_its_streams_and_status(self):
        self.sample(*TIMER, "--", "sh", "-c", "cat; ls /proc/$$/fd; exit 9", input="hello\n", status=9)
        self.assertEqual(self.output.split(), ["hello", "0", "1", "2"])
        self.sample(*TIMER, "--", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)

    def test_a_failure_leaves_the_old_recording(self):
        self.need_timer()
        self.write(b"old")
        self.zenscope("sample", "--", "./missing", status=127)
        for options in (("-e", "cylces"), ("-c", "9", "-F", "9"), ("-e", "cpu-clock", "-b")):
            self.zenscope("sample", *options, "--", "touch", "ran", status=125)
        self.assertIn("needs a terminal", self.zenscope("sample", "--live", "--", "touch", "ran", status=125, start_new_session=True).stderr)
        self.assertEqual([path.read_bytes() for path in self.dir.iterdir()], [b"old"])

    def test_no_samples_is_said(self):
        made = self.sample("-e", "cpu-clock:u", "-c", "1G", "--", "true")
        self.assertIn("no samples were taken", made["notes"][-1])

    def test_a_pipe_that_both_tools_read(self):
        self.need_timer()
        script = f"echo noise; {surveys.busy()}"
        data = self.zenscope("sample", *TIMER, "-o", "-", "--", "sh", "-c", script, errors=None).stdout
        self.assertEqual(data[8], 16)
        ours = self.shares(self.write(data))
        self.assertEqual(ours.most_common(1), self.perf_counts("perf.data", "sym").most_common(1))

    def test_a_full_ring_is_counted_as_loss(self):
        script = f"kill -STOP $PPID; {surveys.busy()}; kill -CONT $PPID"
        made = self.sample(*TIMER, "--data-size", "4K", "--", "sh", "-c", script)
        self.assertRegex(made["notes"][0], "lost")
        summary = self.json("report", "perf.data")
        self.assertEqual((summary["lost"], summary["notes"][0]), (made["lost"], made["notes"][0]))

    def test_jit_code_is_named_by_its_perf_map(self):
        self.sample(*TIMER, "--", surveys.busy(), "jit")
        pid, start, size = self.output.split()
        self.assertEqual(self.shares("perf.data", key="module").most_common(1)[0][0], "[anon]")
        (self.dir / "tmp").mkdir()
        self.write(f"{start} {size} generated loop\n".encode(), f"tmp/perf-{pid}.map")
        first = self.csv("report", "perf.data", "--view", "functions", "--symfs", ".")[0]
        self.assertEqual((first["module"], first["function"]), ("[anon]", "generated loop"))

    def test_kernel_names_agree_with_perf(self):
        made = self.sample("-e", "cpu-clock", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=30", "status=none")
        if made["events"] != ["cpu-clock"] or "hidden" in self.notes("report", "perf.data"):
            self.skipTest("this user may not see the kernel")
        name, count = self.shares("perf.data", "--module", "[[]kernel*").most_common(1)[0]
        self.assertEqual(self.perf_counts("perf.data", "sym")[name], count)

    def test_page_faults_feed_the_memory_view(self):
        made = self.sample("-e", "page-faults:u", "-c", "1", "--", "true")
        pages = self.csv("report", "perf.data", "--view", "memory")
        self.assertEqual(sum(int(page["samples"]) for page in pages), made["samples"])


class Simulated(surveys.Case):
    def test_l3_misses_on_the_whole_machine(self):
        made = self.sample("-a", "-e", "ibs_op/l3missonly=1/", "--raw-samples", "--", surveys.busy(), machine="zen4,root")
        self.assertRegex(made["notes"][0], "skews.*smaller period")
        view = self.json("report", "perf.data", "--view", "memory")
        self.assertEqual((view["functions"][0]["function"], view["sources"][0]["source"]), ("in_main", "DRAM"))
        header = self.perf("report", "-f", "--header-only").stdout
        for fact in ("AuthenticAMD,25,17,0", "ibs_op = 11", "ibs_op pmu capabilities: zen4_ibs_extensions=1", "branches=16"):
            self.assertIn(fact, header)
        self.assertEqual(self.perf("report", "-f", "-D").stdout.count("L3MissOnly 1"), made["samples"])
        self.assertIn(str(surveys.busy()), self.perf("buildid-list", "-f").stdout)

    def test_each_lane_for_edges_finds_the_loop(self):
        for machine, lane in (("zen2,kernel=6.14", "ibs"), ("zen3", "brs"), ("zen5", "lbr")):
            with self.subTest(machine):
                self.assertEqual(self.sample("-b", "--", surveys.busy(), machine=machine)["lane"], lane)
                edge = self.csv("report", "perf.data", "--view", "edges", "--function", "in_main")[0]
                self.assertEqual(edge["to_function"], "in_main")
                self.assertLess(int(edge["to"], 16), int(edge["from"], 16))
                self.assertEqual(edge["mispredicted"], "" if lane == "brs" else "0")
                self.assertIn("taken 100.0%", self.zenscope("report", "perf.data", "--view", "annotate").stdout)

    def test_chosen_cpus_still_see_mappings_made_elsewhere(self):
        cpus = sorted(os.sched_getaffinity(0))
        self.sample("-C", cpus[0], "--", "taskset", "-c", cpus[0], surveys.busy(), machine="zen4,root")
        samples = [row for row in self.json("dump", "perf.data")["records"] if row["type"] == "SAMPLE"]
        self.assertEqual({row["cpu"] for row in samples}, {cpus[0]})
        self.assertEqual(self.shares("perf.data").most_common(1)[0][0], "in_main")
        if len(cpus) > 1:
            self.sample("-C", cpus[0], "--", "taskset", "-c", cpus[1], surveys.busy(), machine="zen4,root")
            self.assertIn(str(surveys.busy()), self.zenscope("dump", "perf.data").stdout)

    def test_both_ibs_units_at_once(self):
        self.sample("-e", "ibs_op//", "-e", "ibs_fetch/rand_en=1/", "--", surveys.busy(), machine="zen5,kernel=6.14")
        events = self.json("report", "perf.data")["events"]
        self.assertEqual([(event["name"], event["samples"] > 0) for event in events], [("ibs_op//u", True), ("ibs_fetch/rand_en=1/u", True)])
        self.assertEqual(self.perf_counts("perf.data", "dso"), self.shares("perf.data", key="module"))

    def test_loss_and_throttling_are_shown(self):
        for machine, key in (("zen4,drop=5", "lost"), ("zen4,drop=100000", "lost"), ("zen4,rate=1000", "throttled")):
            made = self.sample("--", surveys.busy(), machine=machine)
            self.assertGreater(made[key], 0)
            self.assertIn(key, "".join(made["notes"]))
            if made["samples"]:
                self.assertEqual(self.json("report", "perf.data")[key], made[key])


if __name__ == "__main__":
    harness.main()
