"""Goroutines, coroutines and fibers keep their own callers, and --function follows them."""

import collections
import hashlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import harness

SWITCHES = ("SWAPCONTEXT", "SETCONTEXT", "LONGJMP", "MOV", "XCHG", "INLINE", "BOOST")
UNIT = 2 * 100  # instructions
ROUNDS = 3


class Case(harness.Case):
    def stacks_of(self, leaf, trace="t"):
        """Own instructions of `leaf`, by the stack of its callers."""
        said = self.zenscope("report", trace, "--format", "folded")
        self.assertNotIn("without their callers", said.stderr)
        pairs = (line.rpartition(" ") for line in said.stdout.splitlines())
        return {stack.removesuffix(";" + leaf): int(count) for stack, _, count in pairs if stack.endswith(";" + leaf)}

    def own(self, function, *arguments):
        rows = self.csv("report", *arguments, "--view", "functions")
        return sum(int(row["instructions"]) for row in rows if row["function"] == function)

    def trace_function(self, function, *arguments, **options):
        self.zenscope("trace", "-o", "f", "--function", function, *arguments, **options)
        summary = self.json("report", "f")
        self.assertFalse(summary["truncated"], summary)
        return summary


class Threads(Case):
    def test_each_has_its_name_and_its_own_stack_pointer(self):
        program = harness.compile_program("tests/tracing/programs/named_threads.c", "-static")
        frames = [int(line, 16) for line in self.zenscope("trace", "-o", "t", "--", program).stdout.split()]
        names = ["boss", 'first "one"', "boss", "third"]
        threads = self.json("dump", "t", "--last", "1")["threads"]
        self.assertEqual([thread["name"] for thread in threads], names)
        for thread, frame in zip(threads, frames):
            self.assertIn(int(thread["stack_pointer"], 16) - frame, range(4096))
        self.assertEqual([thread["name"] for thread in self.json("report", "t")["tasks"]], names)
        self.assertIn("third", self.zenscope("report", "t").stdout)
        events = json.loads(self.zenscope("report", "t", "--format", "perfetto").stdout)["traceEvents"]
        self.assertEqual([event["args"]["name"].partition(": ")[2] for event in events if event["name"] == "thread_name"], names)


class Coroutines(Case):
    def program(self, switch):
        if switch == "BOOST" and not os.path.exists("/usr/include/boost/context/fiber.hpp"):
            self.skipTest("Boost.Context is not installed")
        return harness.compile_program("tests/tracing/programs/coroutines.c", f"-D{switch}", "-U_FORTIFY_SOURCE",
                                       "-static", *["-lboost_context"] * (switch == "BOOST"))

    def each_program(self, check):
        for switch in SWITCHES:
            for migrates in ([], ["migrate"]):
                with self.subTest(switch=switch, migrates=bool(migrates)):
                    check(switch, ["--", self.program(switch), *migrates])

    def check_whole(self, command):
        self.zenscope("trace", "-o", "t", *command)
        shares = {re.sub(r"^(_start;.*;(?=main)|make_fcontext;start;|start;)", "", stack): count
                  for stack, count in self.stacks_of("work").items()}
        self.assertEqual({stack: round(count / UNIT / ROUNDS) for stack, count in shares.items()},
                         {"light;light_step": 1, "heavy;heavy_step": 3, "main;drive": 5})
        return shares

    def test_each_keeps_its_callers_and_its_calls(self):
        def check(switch, command):
            shares = self.check_whole(command)
            for function, stack, calls in (("heavy_step", "heavy;heavy_step", ROUNDS), ("drive", "main;drive", 1),
                                           ("light_step", "light;light_step", ROUNDS + 1)):
                filtered = self.json("report", "t", "--function", function, "--callees")
                traced = self.trace_function(function, *command)
                self.assertEqual((traced["calls"], filtered["calls"]), (calls, calls), function)
                # Making threads varies, and the end of an inline switch is the function's own code on another stack.
                if function != "drive" and switch != "INLINE":
                    self.assertEqual(traced["instructions"], filtered["instructions"], function)
                self.assertEqual(self.stacks_of("work", "f"), {function: shares[stack]})
        self.each_program(check)

    def test_the_stepper_agrees(self):
        for switch in ("SETCONTEXT", "MOV"):
            command = ["--", self.program(switch), "migrate"]
            fast = self.trace_function("heavy_step", *command)
            slow = self.trace_function("heavy_step", "--backend", "ptrace", *command)
            self.assertEqual((slow["calls"], slow["instructions"]), (fast["calls"], fast["instructions"]))
        self.check_whole(["--backend", "ptrace", *command])

    def test_with_data_addresses_and_in_count(self):
        command = ["--", self.program("XCHG"), "migrate"]
        self.check_whole(["--memory", *command])
        traced = self.trace_function("heavy_step", "--memory", *command)
        counted = json.loads(self.zenscope("count", "--exact", "--function", "heavy_step", "--format", "json", *command).stderr)
        self.assertIn({"event": "instructions", "value": traced["instructions"]},
                      [{key: counter[key] for key in ("event", "value")} for counter in counted["counters"]])

    def test_the_end_of_a_trace_knows_the_callers_from_before_it(self):
        self.zenscope("trace", "-o", "t", "--", self.program("MOV"), "migrate")
        folded = self.zenscope("report", "t", "--thread", "2", "--last", "2000", "--format", "folded").stdout
        self.assertIn("\nheavy;heavy_step;work ", "\n" + folded)

    def test_the_timeline_has_a_slice_for_each_stretch(self):
        self.zenscope("trace", "-o", "t", "--", self.program("SWAPCONTEXT"))
        events = json.loads(self.zenscope("report", "t", "--format", "perfetto").stdout)["traceEvents"]
        ends = collections.Counter(e.get("args", {}).get("ended") for e in events if e["name"] == "heavy_step")
        self.assertEqual(ends, {"suspended": ROUNDS, None: ROUNDS})

    def test_what_was_suspended_before_the_trace_is_said_and_fails_a_gate(self):
        server = subprocess.Popen([self.program("MOV"), "wait", "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        server.stdout.readline()
        tracer = subprocess.Popen([harness.ZENSCOPE, "trace", "-o", self.dir / "t", "--pid", str(server.pid)],
                                  stderr=subprocess.DEVNULL)
        self.addCleanup(tracer.kill)
        while "zenscope" not in Path(f"/proc/{server.pid}/maps").read_text():
            self.assertIsNone(tracer.poll())
            time.sleep(0.01)
        server.communicate(b"\n")
        self.assertEqual(tracer.wait(), 0)
        self.assertIn("without their callers", self.zenscope("report", "t", "--format", "folded").stderr)
        self.zenscope("diff", "t", "t", "--fail-over", "1")
        self.assertTrue(self.json("report", "t", "--function", "light_step", "--callees")["truncated"])
        self.zenscope("diff", "t", "t", "--function", "light_step", "--callees", "--fail-over", "1", status=3)


class Oddities(Case):
    def command(self, case):
        return ["--", harness.compile_program("tests/tracing/programs/odd_stacks.c", "-static"), case]

    def test_what_is_no_switch_keeps_its_caller(self):
        for case in ("visit", "arrays", "handler"):
            with self.subTest(case):
                self.zenscope("trace", "-o", "t", *self.command(case))
                stacks = self.stacks_of("work")
                self.assertTrue(all(re.match(f"_start;.*;main;{case}", stack) for stack in stacks), stacks)
                self.trace_function(case, *self.command(case))
                self.assertEqual(self.own("work", "f"), sum(stacks.values()))

    def test_a_context_that_begins_with_a_call_and_is_left_by_a_load(self):
        self.zenscope("trace", "-o", "t", *self.command("borrow"))
        self.assertEqual({stack.rpartition("_call_main;")[2] for stack in self.stacks_of("work")}, {"borrow", "main;borrow"})
        self.trace_function("borrow", *self.command("borrow"))
        self.assertEqual(self.own("work", "f") * 2, self.own("work", "t"))

    def test_stacks_that_are_copied_are_said_to_be_beyond_it(self):
        for case, function in (("greenlet", "greenlet"), ("share", "sharer")):
            with self.subTest(case):
                self.zenscope("trace", "-o", "t", *self.command(case))
                self.assertIn("share one stack", self.zenscope("report", "t", "--format", "folded").stderr)
                self.zenscope("trace", "-o", "f", "--function", function, *self.command(case))
                self.assertRegex(str(self.json("report", "f")["reasons"]), "cannot be followed")
                self.zenscope("diff", "f", "f", "--fail-over", "1", status=3)

    def test_what_was_suspended_before_a_fork_is_said(self):
        self.zenscope("trace", "-o", "t", *self.command("forks"))
        self.assertIn("process was forked", self.zenscope("report", "t", "--format", "folded").stderr)

    def test_signals_and_threads_that_fall_anywhere_in_a_switch(self):
        calls = 3 * 20000
        self.zenscope("trace", "-o", "t", *self.command("storm"))
        stacks = self.stacks_of("work")
        self.assertEqual(list(stacks), ["wanderer;stride"])
        self.assertEqual(self.trace_function("stride", *self.command("storm"))["calls"], calls)
        self.assertEqual(self.stacks_of("work", "f"), {"stride": stacks["wanderer;stride"]})
        self.assertEqual(stacks["wanderer;stride"] % calls, 0)


class Goroutines(Case):
    CALLS = {"main.grower": 2, "main.parker": 5, "main.catcher": 1, "main.quitter": 1, "main.preempted": 3}
    EACH = 4

    def program(self, *flags):
        source = harness.ROOT / "tests/tracing/programs/goroutines.go"
        program = harness.BUILD / "programs" / hashlib.sha256(repr(flags).encode() + source.read_bytes()).hexdigest()[:16]
        if not program.exists():
            self.run_command(self.need("go"), "build", *flags, "-o", program, source,
                             env={**os.environ, "GOCACHE": str(harness.BUILD / "go-cache"), "CGO_ENABLED": "0", "GOFLAGS": ""})
        return program

    def check(self, program, rounds, threads, functions, *options):
        environment = {**os.environ, "GOMAXPROCS": str(threads), "GODEBUG": "asyncpreemptoff=1" if options else ""}
        self.zenscope("trace", "-o", "t", "--", program, rounds, env=environment)
        stacks = self.stacks_of("main.work")
        unit, left = divmod(sum(stacks.values()), self.EACH * (sum(self.CALLS.values()) + 4) + 4)
        self.assertEqual(left, 0)
        calls = collections.Counter()
        for stack, count in stacks.items():
            calls[re.sub(r"^main\.main\.func1\.1;(main\.main\.func2;)?", "", stack).replace("main.", "")] += count / unit
        self.assertEqual(calls, {"grower;descend": 4, "grower": 4, "parker": 20, "catcher;thrower": 4, "quitter": 4,
                                 "preempted": 12, "bystander": 20})
        for function in functions:
            expected = unit * self.EACH * self.CALLS[function]
            self.assertEqual(self.own("main.work", "t", "--function", function, "--callees"), expected, function)
            summary = self.trace_function(function, *options, "--", program, rounds, env=environment)
            self.assertEqual((summary["calls"], self.own("main.work", "f")), (self.EACH, expected), function)
            self.assertEqual({stack.split(";")[0] for stack in self.stacks_of("main.work", "f")}, {function})

    def test_growth_parking_panics_and_exits_on_many_threads(self):
        self.check(self.program(), 1000, 4, self.CALLS)

    def test_stacks_that_the_collector_shrinks(self):
        self.check(self.program(), 1000, 1, ["main.grower"])

    def test_preemption_by_signal_in_a_stripped_program(self):
        self.check(self.program("-ldflags=-s -w"), 3000000, 2, ["main.preempted"])

    def test_the_stepper_agrees(self):
        self.check(self.program(), 10, 2, ["main.parker", "main.catcher"], "--backend", "ptrace")


if __name__ == "__main__":
    harness.main()
