"""The call tree and the crash view."""

import resource
import signal

import harness
from reporting import Case, line_of, program

DEEP = 1_000_000


def with_stack(size):
    return lambda: resource.setrlimit(resource.RLIMIT_STACK, (size, resource.getrlimit(resource.RLIMIT_STACK)[1]))


class Calls(Case):
    def tree(self, *arguments, binary=None, **options):
        """The program's own calls, checked to add up."""
        binary = binary or program("calls.c")
        self.recording = self.trace(binary, *arguments, options=["--function", "*scenario"], **options)
        whole = self.json("report", self.recording, "--view", "calls")
        total = self.json("report", self.recording)["instructions"]
        self.assertEqual(sum(call["own"] for call in whole["calls"]), total)
        self.assertEqual([c["inclusive"] for c in whole["calls"] if c["depth"] == 0], [total])
        return self.json("report", self.recording, "--view", "calls", "--module", binary.name)["calls"]

    def shape(self, calls):
        return " ".join("." * call["depth"] + call["function"] for call in calls)

    def test_calls_keep_their_order(self):
        for flag in ("-O0", "-mfunction-return=thunk", "-O2"):
            calls = self.tree("o", binary=program("calls.c", flag, "-fcf-protection=none"))
            self.assertEqual(self.shape(calls), "scenario .ordered ..leaf ..other ..leaf .leaf")
        text = self.text("report", self.recording, "--view", "calls", "--function", "ordered")
        self.assertRegex(text, r"ordered\(\) \{\n.*  leaf\(\);\n.*  other\(\);\n.*  leaf\(\);\n +\}\n$")

    def test_repeats_fold(self):
        calls = self.tree("r", 5000)
        self.assertEqual([(c["function"], c["calls"]) for c in calls[2:]],
                         [("leaf", 5000), ("other", 5000), ("leaf", 1)])
        rows = {r["function"]: r for r in self.view(self.recording, "functions", "--inclusive")}
        self.assertEqual(rows["leaf"]["calls"], "5001")
        self.assertEqual(int(rows["repeated"]["inclusive"]), calls[1]["inclusive"])

    def test_tail_calls_nest_and_return_together(self):
        calls = self.tree("t")
        self.assertEqual(self.shape(calls), "scenario .first_link ..middle_link ...last_link .leaf")
        self.assertEqual([c["kind"] for c in calls], ["call", "call", "tail", "tail", "call"])

    def test_endless_tail_calls_use_no_depth(self):
        calls = self.tree("p", 100_000)
        self.assertEqual(self.shape(calls), "scenario .ping ..pong .leaf")
        self.assertEqual(calls[2]["calls"], 100_000)

    def test_longjmp_unwinds(self):
        for flags in (("-O0",), ("-O2",), ("-O2", "-D_FORTIFY_SOURCE=2", "-fno-plt")):
            calls = self.tree("l", binary=program("calls.c", *flags))
            self.assertEqual(self.shape(calls), "scenario .catcher ..between ...jumper ..other .leaf")
            self.assertEqual([c["function"] for c in calls if c["unwound"]], ["between", "jumper"])

    def test_handlers_nest_and_may_jump_out(self):
        calls = self.tree("s")
        self.assertEqual(self.shape(calls), "scenario .raiser ..handler ...leaf ..handler ...leaf ..other .leaf")
        self.assertEqual([(c["kind"], c["unwound"]) for c in calls[2:5:2]], [("signal", 0), ("signal", 1)])
        self.assertIn("handles SIGUSR2", self.text("report", self.recording, "--view", "calls"))

    def test_a_signal_between_a_branch_and_its_target_loses_neither(self):
        calls = self.tree("i", 60)
        counts = {f: sum(c["calls"] for c in calls if c["function"] == f) for f in ("repeated", "other", "tick")}
        self.assertEqual(counts["other"], 3 * counts["repeated"])
        self.assertGreaterEqual(counts["tick"], 60)
        self.assertFalse(any(c["unwound"] or c["kind"] == "resumed" for c in calls))
        edges = self.view(self.recording, "edges", "--function", "other")
        self.assertEqual([int(edge["count"]) for edge in edges], [counts["other"]] * 2)
        for row in self.view(self.recording, "annotate", "--function", "repeated"):
            if row["taken"]:
                self.assertEqual(int(row["taken"]) + int(row["not_taken"]), int(row["count"]))

    def test_exceptions_unwind_through_destructors(self):
        calls = [c for c in self.tree(binary=program("throws.cc")) if c["function"].startswith("demo::")]
        self.assertEqual(self.shape(calls[:5]), "demo::scenario() .demo::guarded() ..demo::thrower() "
                                                "..demo::tidy() .demo::recover()")
        self.assertIn("std::allocator<char>", calls[5]["function"])
        text = self.text("report", self.recording, "--view", "calls")
        self.assertIn("demo::measure<...>(std::map<...> const&);", text)
        self.assertIn(calls[5]["function"], self.text("report", self.recording, "--view", "calls", "--full-names"))

    def test_the_cold_parts_of_a_stripped_program_unwind_nothing(self):
        trace = self.trace(self.need("/usr/bin/python3"), "-S", "-c", "import os")
        calls = self.json("report", trace, "--view", "calls", "--function", "Py_BytesMain")["calls"]
        self.assertGreater(len(calls), 1000)
        self.assertEqual([c["function"] for c in calls if c["unwound"] or c["kind"] == "resumed"], [])

    def test_switching_stacks_does_not_pile_up_frames(self):
        calls = self.tree("c", 500)
        self.assertEqual(sum(c["calls"] for c in calls if c["function"] == "leaf"), 1)
        self.assertLessEqual(max(c["depth"] for c in calls), 3)
        self.assertEqual((calls[-1]["function"], calls[-1]["depth"]), ("leaf", 1))

    def test_recursion_a_million_deep(self):
        if resource.getrlimit(resource.RLIMIT_STACK)[1] in range(64 << 20):
            self.skipTest("the limit on the stack is too low")
        calls = self.tree("d", DEEP, preexec_fn=with_stack(64 << 20))
        self.assertEqual(self.shape(calls), "scenario .descend .leaf")
        self.assertEqual(calls[1]["recursions"], DEEP)
        calls = self.tree("m", DEEP, preexec_fn=with_stack(64 << 20))
        self.assertEqual(self.shape(calls), "scenario .even ..odd ...even ....odd .leaf")
        self.assertEqual(sum(c["calls"] + c["recursions"] for c in calls[1:-1]), DEEP + 1)
        rows = {r["function"]: r for r in self.view(self.recording, "functions", "--inclusive")}
        self.assertEqual(int(rows["even"]["inclusive"]), calls[1]["inclusive"])


class Crash(Case):
    def crash(self, how, number=signal.SIGSEGV, **options):
        self.recording = self.trace(program("crashes.c"), how, status=128 + number, **options)
        self.assertEqual(self.json("report", self.recording)["signal"], number)
        return self.json("report", self.recording, "--view", "crash")

    def test_the_path_through_a_loop_and_tail_calls(self):
        crash = self.crash("s")
        self.assertEqual((crash["function"], crash["line"], crash["fault_address"]),
                         ("store", line_of("crashes.c", "the fault"), "0x18"))
        self.assertEqual(crash["registers"]["rdi"], hex(5001))
        self.assertEqual([(f["function"], f["event"]) for f in crash["stack"][:4]],
                         [("store", "tail call"), ("relay", "tail call"), ("spin", ""), ("main", "")])
        self.assertEqual(crash["stack"][3]["line"], line_of("crashes.c", "the call"))
        self.assertEqual([(s["event"], s["repeats"]) for s in crash["path"][-5:]],
                         [("taken", 4999), ("not taken", 1), ("tail call relay", 1),
                          ("tail call store", 1), ("SIGSEGV", 1)])
        text = self.text("report", self.recording)
        self.assertRegex(text, r"(?s)SIGSEGV.*\*nowhere = value;.*rdi +0x0*1389.*x4,999")
        self.assertLess(len(text.splitlines()), 80)
        self.assertIn("Hottest", self.text("report", self.recording, "--view", "summary"))

    def test_last_starts_near_the_end(self):
        self.crash("s")
        crash = self.json("report", self.recording, "--view", "crash", "--last", 100)
        self.assertEqual([f["function"] for f in crash["stack"]], ["store", "relay", "spin"])
        self.assertIn("last 100 instructions", " ".join(crash["notes"]))

    def test_a_call_through_null(self):
        crash = self.crash("n")
        self.assertEqual([f["function"] for f in crash["stack"][:2]], ["[unknown]", "main"])
        self.assertEqual(crash["path"][-2]["event"], "call 0x0")

    def test_an_overflowed_stack_folds(self):
        crash = self.crash("o", preexec_fn=with_stack(8 << 20))
        self.assertLess(len(crash["stack"]), 12)
        self.assertGreater(max(f["repeats"] for f in crash["stack"]), 100_000)
        self.assertIn("main", [f["function"] for f in crash["stack"]])

    def test_abort_and_kill(self):
        for how, number in (("a", signal.SIGABRT), ("k", signal.SIGKILL)):
            crash = self.crash(how, number)
            self.assertEqual(crash["signal_name"], number.name)
            self.assertTrue(any(f["function"].startswith("main") for f in crash["stack"]))

    def test_a_child_s_crash_is_not_the_program_s(self):
        trace = self.trace("sh", "-c", '"$0" s; exit 0', program("crashes.c"))
        summary = self.json("report", trace)
        self.assertIsNone(summary["signal"])
        self.assertIn("child process died of SIGSEGV", summary["notes"][0])
        self.assertEqual(self.json("report", trace, "--view", "crash")["function"], "store")
        self.assertIn("no crash", self.refusal("report", self.trace(program("crashes.c"), "-"), "--view", "crash"))


if __name__ == "__main__":
    harness.main()
