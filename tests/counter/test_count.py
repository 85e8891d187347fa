"""The count command, against perf, a program whose faults are known, and the trace."""

import csv
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import harness

PAGES = 100


class CountCase(harness.Case):
    def setUp(self):
        super().setUp()
        self.program = harness.compile_program("tests/counter/programs/calls.c", "-ldl")

    def count(self, *words, machine=None):
        program = harness.ZENSCOPE_SIM if machine else harness.ZENSCOPE
        self.run_command(program, "count", "--format", "json", "-o", "out", *words,
                         env={**os.environ, "ZS_SIM": machine} if machine else None)
        result = json.loads((self.dir / "out").read_text())
        self.by_event = {row["event"]: row for row in result["counters"]}
        return result

    def value(self, event):
        return self.by_event[event]["value"]

    def serve(self):
        process = subprocess.Popen([self.program, "serve"], stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        process.stdout.readline()
        return process


class KernelCase(CountCase):
    def setUp(self):
        super().setUp()
        self.need_events("count", "-e", "page-faults")


class Kernel(KernelCase):
    def perf_stat(self, events, *command):
        result = self.run_command(self.need("perf"), "stat", "-x,", "-e", events, "--", *command,
                                  status=None, env={**os.environ, "LC_ALL": "C"})
        if result.returncode:
            self.skipTest("perf stat does not work here")
        return {row[2].split(":")[0]: row[0] for row in csv.reader(result.stderr.splitlines())}

    def test_software_events_agree_with_perf(self):
        command = ["sh", "-c", f"{self.program} threads; {self.program} fork"]
        theirs = self.perf_stat("page-faults,minor-faults,task-clock", *command)
        self.count("-e", "page-faults,minor-faults", "-e", "task-clock", "--", *command)
        self.assertGreater(self.value("page-faults"), 6 * 15 * PAGES)
        for event in ("page-faults", "minor-faults"):
            self.assertAlmostEqual(self.value(event) / int(theirs[event]), 1, delta=0.01)
        self.assertTrue(0.1 < self.value("task-clock") / 1e6 / float(theirs["task-clock"]) < 10)

    def test_hardware_events_agree_with_perf(self):
        theirs = self.perf_stat("instructions:u", self.program, "plain").get("instructions", "")
        self.count("-e", "instructions:u", "--", self.program, "plain")
        if not theirs.isdigit() or self.value("instructions:u") is None:
            self.skipTest(self.by_event["instructions:u"]["reason"] or "perf gave no single count")
        self.assertAlmostEqual(self.value("instructions:u") / int(theirs), 1, delta=0.1)

    def test_the_program_is_left_alone(self):
        result = self.zenscope("count", "--", "sh", "-c", "cat; exit 7", input="in", status=7)
        self.assertEqual(result.stdout, "in")
        self.assertIn("page-faults", result.stderr)
        self.zenscope("count", "--", "sh", "-c", "kill -TERM $$", status=143)
        self.zenscope("count", "--", "./absent", status=127)
        self.zenscope("count", "--function", "main", "--", "./absent", status=127)

    def test_an_unknown_event_stops_the_run(self):
        result = self.zenscope("count", "-e", "page-fautls", "--", "touch", "ran", status=125)
        self.assertIn("'page-faults'", result.stderr)
        self.assertFalse((self.dir / "ran").exists())

    def test_intervals_add_up_to_the_total(self):
        command = ["sh", "-c", f"{self.program} plain; sleep 0.1; {self.program} plain"]
        for function in ([], ["--function", "touch"]):
            result = self.count("-e", "page-faults", "-I", "10", *function, "--", *command)
            values = [row["value"] for row in result["intervals"]]
            self.assertGreater(len(values), 1)
            self.assertEqual(sum(values), self.value("page-faults"))

    def test_a_running_process_with_all_its_threads(self):
        process = self.serve()
        self.count("-e", "page-faults", "--pid", process.pid, "--duration", "0.3")
        self.assertGreater(self.value("page-faults"), PAGES)
        self.assertIsNone(process.poll())

    def test_an_interrupt_keeps_the_counts(self):
        process = self.serve()
        words = ["count", "-e", "page-faults", "-I", "10", "--format", "csv", "--pid", process.pid]
        with subprocess.Popen(map(str, [harness.ZENSCOPE, *words]), stderr=subprocess.PIPE) as run:
            header = run.stderr.readline()
            run.send_signal(signal.SIGTERM)
            self.assertIn(b"time,value,event", header)
            self.assertIn(b"page-faults", run.stderr.read())
        self.assertEqual(run.returncode, 0)


class Function(KernelCase):
    def check(self, function, mode, calls, *more):
        result = self.count("-e", "page-faults", "--function", function, "--", self.program, mode, *more)
        self.assertEqual(result["calls"], calls)
        self.assertTrue(0 <= self.value("page-faults") - calls * PAGES < PAGES / 2, result)
        return result

    def test_each_outermost_call_is_counted_and_nothing_else(self):
        for function in ("touch", "part_*", "indirect", "fenced"):
            for mode, calls in [("recurse", 3), ("threads", 12), ("fork", 6), ("exec", 3),
                                ("blocked", 3)]:
                with self.subTest(function=function, mode=mode):
                    result = self.check(function, mode, calls)
                    self.assertFalse(result["truncated"])
                    self.assertNotRegex(" ".join(result["notes"]), "longjmp|switches stacks")

    def test_coroutines_are_told_of(self):
        for flags, function, words in ((["-DSWAPCONTEXT"], "drive", "can make coroutines"),
                                       (["-DSWAPCONTEXT", "-static"], "drive", "can make coroutines"),
                                       (["-DMOV"], "light_step", "other than its thread's own")):
            with self.subTest(flags=flags):
                program = harness.compile_program("tests/tracing/programs/coroutines.c", *flags)
                notes = self.count("--function", function, "--", program)["notes"]
                self.assertRegex(" ".join(notes), words + ".*--exact")

    def test_a_function_in_go_is_incomplete(self):
        self.build_go("tests/tracing/programs/goroutines.go", "go")
        result = self.count("--function", "main.grower", "--", "./go", 10)
        self.assertRegex(" ".join(result["reasons"]), "goroutines.*--exact")
        self.assertNotIn("longjmp", " ".join(result["notes"]))

    def test_recursion_is_not_stopped(self):
        self.assertEqual(self.check("touch", "recurse", 3)["stops"], 3)
        self.assertEqual(self.check("part_*", "plain", 3)["stops"], 3)

    def test_a_library_that_comes_and_goes(self):
        library = harness.compile_program("tests/counter/programs/calls.c", "-shared", "-fPIC")
        self.check("plugin", "dlopen", 2, library)

    def test_calls_that_do_not_return_are_told_of(self):
        notes = self.check("touch", "longjmp", 3)["notes"]
        self.assertIn("3 of 3 calls ended by longjmp", " ".join(notes))
        self.assertTrue(self.check("touch", "end_process", 1)["truncated"])
        result = self.count("-e", "page-faults", "--function", "touch", "--", self.program, "end_thread")
        self.assertRegex(" ".join(result["notes"] + result["reasons"]), "1 of 1 calls (did not|ended)")

    def test_vfork_returns_although_it_pops_its_return_address(self):
        result = self.count("--function", "vfork", "--", self.program, "vfork")
        self.assertEqual((result["calls"], result["truncated"]), (1, False))
        self.assertNotIn("longjmp", " ".join(result["notes"]))

    def test_no_call_is_an_error_and_never_zero(self):
        for name, cause in [("unused", "never called"), ("tuoch", "'touch'")]:
            result = self.zenscope("count", "--function", name, "-I", 1, "--", self.program, "plain",
                                   status=125)
            self.assertNotIn("counted", result.stderr)
            self.assertIn(cause, result.stderr)

    def test_a_childs_exit_does_not_break_a_wait(self):
        for function in ("touch", "main"):
            self.assertFalse(self.count("--function", function, "--", self.program, "epoll")["truncated"])

    def test_leak_sanitizer_gets_its_process(self):
        sanitized = harness.compile_program("tests/counter/programs/calls.c", "-ldl", "-fsanitize=address")
        for function in ("touch", "part_*", "main"):
            result = self.count("--function", function, "--", sanitized, "exit")
            self.assertIn("LeakSanitizer", " ".join(result["reasons"]))

    def test_a_setuid_program_keeps_its_privileges(self):
        if os.geteuid() != 0:
            self.skipTest("only root can make a setuid program of another user's")
        for source, name in ((self.need("id"), "id"), (self.program, "calls"), (harness.ZENSCOPE, "zenscope")):
            shutil.copy(source, self.dir / name)
        os.chown(self.dir / "id", 65533, 65533)
        (self.dir / "id").chmod(0o4755)
        self.dir.chmod(0o755)
        user = {"user": 65534, "group": 65534, "extra_groups": []}
        command = ("./calls", "run", "./id", "-u")
        if self.run_command(*command, **user).stdout != "65533\n":
            self.skipTest("setuid has no effect here")
        for how in (("count", "--function", "touch"), ("count", "--function", "main"), ("trace",)):
            result = self.run_command("./zenscope", *how, "-o", "/dev/null" if how == ("trace",) else "-",
                                      "--", *command, **user)
            self.assertTrue(result.stdout.startswith("65533\n"), result.stdout)
            self.assertIn("privileged program", result.stdout + result.stderr)

    def test_a_process_that_becomes_undumpable_keeps_what_was_counted(self):
        for source, name in ((self.program, "calls"), (harness.ZENSCOPE, "zenscope")):
            shutil.copy(source, self.dir / name)
        self.dir.chmod(0o755)
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        count = ("./zenscope", "count", "-e", "page-faults", "--format", "json", "-o", "-")
        if self.run_command(*count, "--", "true", status=None, **user).returncode:
            self.skipTest("an ordinary user may not count here")
        command = ("--", "./calls", "undumpable")
        result = json.loads(self.run_command(*count, "--function", "touch", *command, **user).stdout)
        self.assertEqual(result["calls"], 1)
        self.assertGreaterEqual(result["counters"][0]["value"], PAGES)
        self.assertIn("not dumpable", " ".join(result["reasons"]))
        refusal = self.run_command(*count, "--function", "fenced", *command, status=125, **user)
        self.assertIn("not dumpable", refusal.stderr)

    def test_an_attached_process_runs_on_afterwards(self):
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if os.geteuid() and scope.exists() and int(scope.read_text()):
            self.skipTest("kernel.yama.ptrace_scope forbids attaching")
        process = self.serve()
        for function in ("touch", "part_*", "indirect"):
            calls = self.count("-e", "page-faults", "--function", function, "--pid", process.pid,
                               "--duration", 0.4)["calls"]
            self.assertAlmostEqual(self.value("page-faults"), calls * PAGES, delta=PAGES + 5)
        process.stdin.write(b"\n")
        process.stdin.flush()
        self.assertEqual(process.wait(), 0)


class Exact(CountCase):
    def check_against_trace(self, wrapper, *options):
        command = [*options, "--", self.program, "plain"]
        result = json.loads(self.run_command(*wrapper, harness.ZENSCOPE, "count", "--exact",
                                             "--format", "json", *command).stderr)
        self.assertEqual(os.listdir(self.dir), [])
        self.run_command(*wrapper, harness.ZENSCOPE, "trace", "-o", "t", *command)
        self.assertEqual([result["counters"][0][key] for key in ("event", "value", "status")],
                         ["instructions", self.json("report", "t")["instructions"], "exact"])
        self.assertEqual(
            sorted((f["module"], f["function"], f["instructions"]) for f in result["functions"]),
            sorted((f["module"], f["function"], int(f["instructions"]))
                   for f in self.csv("report", "t", "--view", "functions")))

    def test_a_function_equals_the_traces_count(self):
        self.check_against_trace([], "--function", "part_*")

    def test_a_whole_program_equals_the_traces_count(self):
        # The loader's strcmp takes another path when a string lies near the end of a page.
        fixed_addresses = [self.need("setarch"), "-R"]
        if self.run_command(*fixed_addresses, "true", status=None).returncode:
            self.skipTest("address randomisation cannot be turned off here")
        self.check_against_trace(fixed_addresses)

    def test_branches_and_calls_of_a_known_function(self):
        result = self.count("--exact", "-e", "calls,returns,syscalls,branches:u", "--function",
                            "part_e", "--", self.program, "plain")
        part = next(f for f in result["functions"] if f["function"] == "part_c")
        self.assertEqual((part["calls"], part["branches"]), (3, 6))
        self.assertEqual(self.value("syscalls"), 3 * 3)
        self.assertEqual(self.value("returns"), self.value("calls") + 3)
        self.assertGreater(self.value("branches"), 3 * PAGES)
        self.assertTrue(result["cpu"]["brand"] and all(m["build_id"] for m in result["modules"]))

    def test_what_a_trace_cannot_give_is_refused(self):
        result = self.zenscope("count", "--exact", "-e", "cycles", "--", "true", status=125)
        self.assertIn("'cycles'", result.stderr)
        self.zenscope("count", "--exact", "-I", "10", "--", "true", status=125)


class Simulated(CountCase):
    SIX = "{cycles,instructions,branches,branch-misses,cache-references,cache-misses}"

    def test_the_watchdog_and_the_rates(self):
        result = self.count("-e", self.SIX, "--", "true", machine="zen4,watchdog")
        self.assertIn("NMI watchdog", " ".join(result["notes"]))
        self.assertEqual([(row["value"], row["status"], row["rate"]) for row in result["counters"][1:4]],
                         [(1200000, "scaled", 1.25), (600000, "scaled", 50), (10800, "scaled", 1.8)])

    def test_no_value_is_null(self):
        for machine, status, cause in [("nopmu", "not_supported", "no PMU"),
                                       ("guest,implausible", "not_counted", "implausible")]:
            result = self.count("-e", "cycles", "--", "true", machine=machine)
            self.assertEqual((self.value("cycles"), self.by_event["cycles"]["status"]), (None, status))
            self.assertIn(cause, " ".join(result["notes"]))

    def test_a_refusal_names_the_gate_and_what_still_works(self):
        for machine, gate in [("paranoid=3", "perf_event_paranoid"), ("seccomp", "seccomp")]:
            result = self.run_command(harness.ZENSCOPE_SIM, "count", "--", "true", status=125,
                                      env={**os.environ, "ZS_SIM": machine})
            self.assertIn(gate, result.stderr)
            self.assertIn("--exact", result.stderr)


if __name__ == "__main__":
    harness.main()
