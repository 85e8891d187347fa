"""Programs behave under the tracer as they do without it."""

import signal

import harness
from tracing import BACKENDS, Case, program


class Programs(Case):
    def check_cases(self, source, cases, *flags, backends=BACKENDS):
        """A static build keeps the loader out of the stepper's way."""
        for case, status in cases.items():
            for backend in backends:
                with self.subTest(case=case, backend=backend):
                    binary = program(source, *flags, *(["-static"] if backend == "ptrace" else []))
                    self.assert_followed(binary, case, status=status, options=("--backend", backend))

    def test_signals(self):
        self.check_cases("signals.c", dict.fromkeys(
            ["faults", "unhandled_in_read", "unhandled_in_epoll", "all_blocked", "job_control"], 0))
        self.check_cases("signals.c", {"overflow": 0, "storm": 0, "stop_and_continue": 0}, backends=["recompile"])

    def test_threads_and_processes(self):
        self.check_cases("processes.c", {"threads": 0, "children": 0, "exec_from_thread": 7,
                                         "exit_under_threads": 0, "orphan": 0})
        self.check_cases("processes.c", {"main_ends_first": 5}, backends=["recompile"])
        self.assert_transparent(program("processes.c"), "exit_under_forks")
        for level in ("-O0", "-O2"):
            self.check_cases("processes.c", dict.fromkeys(
                ["cancel", "descriptors", "contexts", "long_jumps", "unwinds", "children"], 0),
                level, backends=["recompile"])

    def test_threads_are_numbered_in_order_of_creation(self):
        for backend in BACKENDS:
            options = ("--backend", backend, "--function", "worker")
            summary = self.assert_followed(program("processes.c"), "threads", options=options)
            self.assertEqual((summary["threads"], summary["calls"]), (9, 8))
            lengths = [len(self.insns("--thread", thread)) for thread in range(1, 9)]
            self.assertEqual(lengths[:4], sorted(set(lengths)))
            self.assertEqual(lengths[:4], lengths[4:])

    def test_generated_code(self):
        self.check_cases("generated.c", {"second_mapping": 0, "remapped": 0})
        self.trace(program("generated.c"), "loses_execute", status=128 + signal.SIGSEGV)
        self.assertEqual(self.assert_complete()["signal"], signal.SIGSEGV)

    def test_each_version_of_rewritten_code_is_stored(self):
        self.trace(program("generated.c"), "second_mapping", options=("--function", "second_mapping"))
        text = self.zenscope("report", "t", "--view", "insns", "--module", "*code*").stdout
        self.assertRegex(text, r"(?s)\$0x0, %eax.*\$0x1, %eax.*\$0x2, %eax")

    def test_a_change_that_cannot_be_seen_is_reported(self):
        for case in ("through_proc", "through_proc_then_exec"):
            self.trace(program("generated.c"), case)
            self.assertIn("was changed through", " ".join(self.summary()["reasons"]))
        summary = self.assert_transparent(program("generated.c"), "execute_only_alias")
        self.assertIn("cannot read", summary["reasons"][0])

    def test_our_comparison_of_code_raises_no_signal(self):
        self.assert_transparent(program("generated.c"), "cut_short")

    def test_obstacles_truncate_and_do_no_harm(self):
        causes = {"uses_gs": "GS segment", "far_return": "far transfer", "steps_itself": "trap flag",
                  "critical_section": "rseq", "filters_calls": "filters", "debugs_a_child": "trace it",
                  "unmaps_strangers": "code cache"}
        for case, cause in causes.items():
            with self.subTest(case=case):
                summary = self.assert_transparent(program("obstacles.c"), case)
                self.assertTrue(summary["truncated"])
                self.assertIn(cause, " ".join(summary["reasons"]))
        self.assert_followed(program("obstacles.c"), "reads_gs")

    def test_the_stepper_follows_more_obstacles(self):
        binary, options = program("obstacles.c", "-static"), ("--backend", "ptrace")
        for case in ("uses_gs", "filters_calls"):
            self.assert_followed(binary, case, options=options)
        for case in ("far_return", "steps_itself", "critical_section", "debugs_a_child"):
            self.assertTrue(self.assert_transparent(binary, case, options=options)["truncated"])

    def test_address_sanitizer(self):
        summary = self.assert_transparent(program("processes.c", "-fsanitize=address"), "threads")
        self.assertIn("LeakSanitizer", " ".join(summary["reasons"]))


if __name__ == "__main__":
    harness.main()
