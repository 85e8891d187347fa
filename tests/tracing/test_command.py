"""The options of `trace`, and what it says to bad input."""

import json
import os
import shutil
import signal
import subprocess
import time

import harness
from tracing import BACKENDS, Case, program


# The linker warns of dlopen, which the static cases never call.
STATIC = ("-static", "-DNO_DLOPEN")


class Function(Case):
    def calls(self, function, *command, **more):
        """The calls and the functions that ran, which must be the same on both backends."""
        found = []
        for backend in BACKENDS:
            options = ("--backend", backend, "--function", function)
            summary = self.assert_followed(*command, options=options, **more)
            found.append((summary["calls"], self.functions()))
        self.assertEqual(found[0], found[1])
        return found[0]

    def test_ifunc_means_what_the_resolver_returned(self):
        for flags in ((), STATIC):
            calls, functions = self.calls("picked", program("libraries.c", *flags), "indirect_function")
            self.assertEqual((calls, set(functions)), (2, {"chosen", "churn"}))

    def test_libraries_loaded_and_unloaded(self):
        first, second = (program("plugin.c", "-shared", "-fPIC", f"-DFACTOR={n}") for n in (1234, 4321))
        env = {**os.environ, "FIRST": first, "SECOND": second}
        calls, functions = self.calls("plugged", program("libraries.c"), "reloads", env=env)
        self.assertEqual((calls, set(functions)), (4, {"plugged"}))

    def test_longjmp_ends_a_call(self):
        calls, functions = self.calls("never_ret*", program("processes.c", "-Wl,-z,now"), "long_jumps")
        self.assertEqual(calls, 3)
        self.assertFalse({"after_landing", "long_jumps"} & set(functions))

    def test_exception_ends_a_call(self):
        calls, functions = self.calls("shop::fail", program("exceptions.cc", "-Wl,-z,now", "-static-libstdc++", "-static-libgcc"))
        self.assertEqual(calls, 1)
        self.assertFalse({"handled", "catches", "__cxa_rethrow"} & set(functions))

    def test_in_children_and_after_exec(self):
        self.assertEqual(self.calls("worker", program("processes.c"), "children")[0], 3)

    def test_vdso(self):
        self.assert_followed(program("libraries.c"), "vdso", options=("--function", "clock_gettime"))
        self.assertIn("[vdso]", {row["module"] for row in self.csv("report", "t", "--view", "blocks")})

    def test_a_crash_before_the_first_call_is_named(self):
        result = self.trace(program("crashes.c"), "killed", options=("--function", "last_hop"), status=125)
        self.assertIn("signal 9 killed", result.stderr)

    def test_errors_say_which(self):
        binary = program("libraries.c")
        stripped = program("libraries.c", "-s")
        for target, name, words in ((binary, "splitz", "splits"), (binary, "only_inlined", "inlined"),
                                    (binary, "splits", "never called"), (stripped, "splits", "stripped")):
            with self.subTest(name=name):
                result = self.trace(target, "inlines", options=("--function", name), status=125)
                self.assertIn(words, result.stderr)
                self.assertFalse((self.dir / "t").exists())


class BadInput(Case):
    def refused(self, *command, status, words, options=()):
        result = self.trace(*command, status=status, options=options)
        self.assertIn(words, result.stderr)
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        self.assertFalse((self.dir / "t").exists())

    def test_programs_that_cannot_run(self):
        (self.dir / "plain").write_text("text")
        self.refused("./missing", status=127, words="no such file")
        self.refused("./plain", status=126, words="not executable")
        self.refused("true", status=125, words="--backend lbr", options=("--lbr-period", 4))

    def test_32_bit_program(self):
        (self.dir / "old.s").write_text(".globl _start\n_start: mov $1, %eax; mov $4, %ebx; int $0x80\n")
        self.run_command("gcc", "-m32", "-nostdlib", "-static", "old.s", "-o", "old")
        try:
            self.run_command("./old", status=4)
        except OSError:
            self.skipTest("this kernel runs no 32-bit programs")
        self.refused("./old", status=125, words="32-bit")
        self.assertIn("32-bit", self.assert_transparent("sh", "-c", "./old", status=4)["reasons"][0])

    def test_script_means_its_interpreter(self):
        script = self.dir / "script"
        script.write_text("#!/bin/sh\necho \"$1\"; exit 6\n")
        script.chmod(0o755)
        self.assert_followed("./script", "a b", status=6)
        modules = {row["module"] for row in self.csv("report", "t", "--view", "blocks")}
        self.assertIn(os.path.basename(os.path.realpath("/bin/sh")), modules)

    def test_full_disk(self):
        result = self.zenscope("trace", "-o", "/dev/full", "--", "echo", "ran", status=125)
        self.assertEqual(result.stdout, "ran\n")
        self.assertIn("No space left", result.stderr)

    def test_ptrace_refused(self):
        env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        result = self.run_command(program("obstacles.c"), "deny_ptrace", harness.ZENSCOPE, "trace", "--",
                                  "echo", "ran", status=125, env=env)
        self.assertEqual(result.stdout, "")
        self.assertIn("seccomp", result.stderr)

    def test_auto_falls_back_to_ptrace(self):
        command = (program("obstacles.c"), "deny_memfd", harness.ZENSCOPE, "trace", "-o", "t")
        target = ("--", program("awkward.S", "-static"))
        self.assertIn("single-stepped", self.run_command(*command, *target).stderr)
        self.assertEqual(self.assert_complete()["backend"], "ptrace")
        result = self.run_command(*command, "--backend", "recompile", *target, status=125)
        self.assertIn("memfd_create", result.stderr)

    def test_no_such_process(self):
        self.assertIn("no process", self.zenscope("trace", "--pid", 2**22 + 1, status=125).stderr)


class Recording(Case):
    def test_environment_and_signals_are_left_alone(self):
        self.assert_followed("env")
        self.assert_followed("grep", "^Sig[BI]", "/proc/self/status")
        self.assert_followed("sh", "-c", "ulimit -n")

    def test_trace_on_standard_output(self):
        result = self.run_command("sh", "-c", '"$0" trace -o - -- echo hello > t', harness.ZENSCOPE)
        self.assertIn("hello", result.stderr)
        self.assert_complete()

    def test_replays_after_the_binary_is_gone(self):
        shutil.copy(program("awkward.S", "-pie"), self.dir / "copy")
        self.trace("./copy", options=("--function", "awkward"))
        before = self.insns(), self.functions()
        (self.dir / "copy").unlink()
        self.assertEqual((self.insns(), self.functions()), before)

    def test_limit_keeps_exactly_the_beginning(self):
        binary = program("awkward.S", "-pie")
        self.trace(binary, options=("--function", "awkward"))
        whole = self.insns()
        for backend in BACKENDS:
            for limit in (1, 777, len(whole) - 1, len(whole)):
                options = ("--backend", backend, "--function", "awkward", "--limit", limit)
                summary = self.assert_transparent(binary, options=options)
                self.assertEqual(summary["truncated"], limit < len(whole))
                self.assertEqual(self.insns(), whole[:limit])

    def test_after_the_limit_the_program_is_untraced(self):
        script = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; grep TracerPid /proc/$$/status"
        self.assertEqual(self.trace("sh", "-c", script, options=("--limit", 1000)).stdout.split()[1], "0")
        self.assertEqual(self.summary()["instructions"], 1000)

    def test_memory_is_the_same_on_both_backends(self):
        cases = [("awkward", program("awkward.S", "-no-pie"), "")]
        cases += [(name, program("libraries.c", *STATIC), name)
                  for name, feature in (("vectors", "avx2"), ("wide_vectors", "avx512f"))
                  if feature in open("/proc/cpuinfo").read().split()]
        for function, *command in cases:
            listed = []
            for backend in BACKENDS:
                self.run_command("setarch", "-R", harness.ZENSCOPE, "trace", "--memory", "--backend",
                                 backend, "--function", function, "-o", "t", "--", *command)
                listed.append(self.run_command(harness.BUILD / "tests" / "list-accesses", "t").stdout)
            self.assertGreater(listed[0].count("\n"), 50)
            self.assert_same_list(*(text.splitlines() for text in listed))


class FlightRecorder(Case):
    CRASHED = 128 + signal.SIGSEGV

    def test_crash_is_shown_with_its_tail_calls(self):
        result = self.trace(program("crashes.c"), "first_hop", status=self.CRASHED)
        for words in ("SIGSEGV", "0x1234", "middle_hop", "last_hop", "crashes.c:", "rip"):
            self.assertIn(words, result.stderr)
        self.assertEqual(self.assert_complete()["signal"], signal.SIGSEGV)

    def test_ring_keeps_the_end(self):
        command = (program("crashes.c", "-no-pie"), "first_hop")
        self.trace(*command, status=self.CRASHED)
        end, total = self.insns("--last", 5000), self.summary()["instructions"]
        self.trace(*command, options=("--ring", "8K"), status=self.CRASHED)
        self.assertEqual(self.insns("--last", 5000), end)
        self.assertTrue(self.summary()["truncated"])
        self.assertLess(self.summary()["instructions"], total / 2)

    def test_until_crash(self):
        command = (program("crashes.c"), "third_time")
        result = self.trace(*command, options=("--until-crash", 9, "--format", "json"), status=self.CRASHED)
        self.assertEqual(json.loads(result.stderr)["runs"], 3)
        self.assertIn("last_hop", self.functions())
        self.assertIn("no run crashed", self.trace(*command, options=("--until-crash", 2)).stderr)
        self.assertEqual((self.dir / "runs").stat().st_size, 5)

    def test_survives_sigkill(self):
        for backend in BACKENDS:
            self.trace(program("crashes.c", "-static"), "killed", options=("--backend", backend), status=137)
            self.assertEqual(self.assert_complete()["signal"], signal.SIGKILL)
            self.assertIn("churn", self.functions())


class Running(Case):
    def start(self, *command):
        process = subprocess.Popen([str(c) for c in command], cwd=self.dir, text=True, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.005)

    def ask(self, service, rounds=2):
        service.stdin.write(f"{rounds}\n")
        service.stdin.flush()
        return int(service.stdout.readline())

    def service(self):
        service = self.start(program("service.c"))
        self.assertEqual(self.ask(service), 0)
        return service

    def attach(self, service):
        as_background_job = ("sh", "-c", 'trap "" INT; exec "$@"', "sh")
        tracer = self.start(*as_background_job, harness.ZENSCOPE, "trace", "--pid", service.pid, "-o", "t")
        self.until(lambda: self.ask(service) > 0)
        self.ask(service)
        return tracer

    def sees_work(self, service, *options):
        """On a busy machine the threads may not get to run in so short a time."""
        self.zenscope("trace", *options, "--pid", service.pid, "--duration", 0.2, "-o", "t")
        self.assertEqual(self.assert_complete()["threads"], 5)
        return "churn" in self.functions()

    def test_duration(self):
        service = self.service()
        for backend in (*BACKENDS, "recompile"):
            self.until(lambda: self.sees_work(service, "--backend", backend))
            self.assertEqual(self.ask(service), 0)

    def test_ctrl_c_keeps_the_trace_and_the_process(self):
        service = self.service()
        tracer = self.attach(service)
        tracer.send_signal(signal.SIGINT)
        self.assertEqual(tracer.wait(60), 0)
        self.assertEqual(self.ask(service), 0)
        self.assertGreater(self.assert_complete()["instructions"], 100000)

    def test_process_outlives_a_killed_tracer(self):
        service = self.service()
        tracer = self.attach(service)
        tracer.kill()
        tracer.wait()
        self.ask(service, 300)
        self.until(lambda: self.sees_work(service))
        self.ask(service)

    def test_stopped_process_stays_stopped(self):
        service = self.service()
        service.send_signal(signal.SIGSTOP)
        os.waitpid(service.pid, os.WUNTRACED)
        self.zenscope("trace", "--pid", service.pid, "--duration", 0.1, "-o", "t")
        self.assertIn("stopped", self.summary()["reasons"][0])
        service.send_signal(signal.SIGCONT)
        self.assertEqual(self.ask(service), 0)

    def test_attached_process_ends(self):
        service = self.service()
        tracer = self.attach(service)
        self.assertEqual(service.communicate(timeout=60), ("", ""))
        self.assertEqual((tracer.wait(60), service.returncode), (0, 0))
        self.assert_complete()

    def launch_spinner(self):
        tracer = self.start(harness.ZENSCOPE, "trace", "-o", "t", "--", program("crashes.c"), "spins")
        self.assertEqual(tracer.stdout.readline(), "ready\n")
        return tracer

    def test_launched_program_gets_the_signal(self):
        tracer = self.launch_spinner()
        tracer.terminate()
        self.assertEqual(tracer.wait(60), 128 + signal.SIGTERM)
        self.assertEqual(self.assert_complete()["signal"], signal.SIGTERM)

    def test_launched_program_dies_with_the_tracer(self):
        tracer = self.launch_spinner()
        tracer.kill()
        self.assertEqual(tracer.communicate(timeout=60)[0], "")


if __name__ == "__main__":
    harness.main()
