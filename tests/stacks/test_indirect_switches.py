"""Changes of stack that no load of rsp shows are followed, or else the result says so."""

import re
from pathlib import Path

import harness

PROGRAMS = harness.ROOT / "tests/stacks/programs"
DOUBT = "go on without their callers"


class Switches(harness.Case):
    def trace(self, way, *options):
        self.zenscope("trace", *options, "--", harness.compile_program(PROGRAMS / "frames.c", f"-D{way}", "-static"))
        return self.zenscope("report", "zenscope.trace", "--format", "folded")

    def shares(self, way, *options):
        """Instructions of work(), by its callers."""
        said = self.trace(way, *options)
        self.assertEqual(said.stderr, "")
        return {stack.rpartition("_call_main;")[2]: int(count) for stack, count in re.findall(r"(?m)^(.*);work (\d+)$", said.stdout)}

    def test_through_the_frame_pointer(self):
        for way in ("LEAVE", "XCHG", "LEA"):
            with self.subTest(way):
                whole = self.shares(way)
                unit = sum(whole.values()) // 8
                self.assertEqual(whole, {"task;step": 3 * unit, "main;drive": 5 * unit})
                for backend in ("recompile", "ptrace"):
                    self.assertEqual(self.shares(way, "--backend", backend, "--function", "step"), {"step": 3 * unit})
                    self.assertEqual(self.shares(way, "--backend", backend, "--function", "drive"), {"drive": 5 * unit})

    def test_a_frame_that_cannot_be_matched_fails_a_gate(self):
        self.assertIn(DOUBT, self.trace("LOCALS").stderr)
        self.assertIn("cannot be followed", self.trace("LOCALS", "--function", "drive").stderr)
        self.zenscope("diff", "zenscope.trace", "zenscope.trace", "--fail-over", 1, status=3)

    def test_by_the_return_from_a_handler(self):
        for options in ((), ("--function", "drive"), ("--function", "step")):
            self.assertIn(DOUBT, self.trace("SIGRETURN", *options).stderr)
            self.assertEqual(self.json("report", "zenscope.trace")["truncated"], bool(options))

    def test_the_virtual_threads_of_the_jvm(self):
        homes = [release.parent for release in Path("/usr/lib/jvm").glob("*/release")
                 if int(re.search(r'JAVA_VERSION="(\d+)', release.read_text())[1]) >= 21 and (release.parent / "bin/javac").exists()]
        if not homes:
            self.skipTest("no JDK of version 21 or later is installed")
        self.run_command(homes[0] / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", PROGRAMS / "Virtual.java")
        self.zenscope("trace", "--", homes[0] / "bin/java", "-XX:+UseSerialGC", "-XX:-UsePerfData", "Virtual")
        calls = ("report", "zenscope.trace", "--view", "calls", "--top", 1)
        self.assertIn(f"virtual threads {DOUBT}", str(self.json(*calls)["notes"]))
        self.assertIn("virtual threads", str(self.json(*calls, "--function", "start_thread")["reasons"]))


if __name__ == "__main__":
    harness.main()
