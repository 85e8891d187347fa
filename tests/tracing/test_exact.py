"""Both backends against the plain stepper, instruction for instruction."""

import collections
import os
from pathlib import Path

import harness
from tracing import NOW, SEEDS, Case, program


def has(feature):
    return feature in Path("/proc/cpuinfo").read_text().split()


class Exact(Case):
    def test_awkward_code(self):
        for flags in (("-pie",), ("-no-pie",), ("-static",), ("-static-pie",)):
            with self.subTest(flags=flags):
                binary = program("awkward.S", *flags)
                self.assert_whole_run_holds(self.assert_matches_reference("awkward", binary), binary)

    def test_random_programs(self):
        crossed = collections.Counter()
        for seed in range(SEEDS):
            with self.subTest(seed=seed):
                binary = self.random_program(seed)
                expected = self.assert_matches_reference("once_more", binary, 1)
                self.assert_whole_run_holds(expected, binary, 1)
                hot = (binary, 100_000_000 // len(expected))
                expected = self.assert_matches_reference("once_more", *hot, backends=["recompile"])
                self.assert_whole_run_holds(expected, *hot)
                for line in self.run_command(harness.BUILD / "tests" / "list-transfers", "t").stdout.splitlines():
                    crossed[line.split()[0]] += int(line.split()[1])
        self.assertEqual(set(+crossed), {"call", "indirect_call", "indirect_jump", "return"})

    def counts(self):
        return {name: n for name, n in self.functions().items()
                if name == "random_code" or name.startswith("enter_") or name[1:].isdigit()}

    def test_signals_at_any_instruction_lose_nothing(self):
        for seed in range(100, 100 + SEEDS // 2):
            binary = self.random_program(seed)
            for options in ((), ("--function", "random_code"), ("--memory",)):
                with self.subTest(seed=seed, options=options):
                    self.trace(binary, 10, options=options)
                    rounds = 200_000_000 // sum(self.counts().values())
                    calm = self.trace(binary, rounds, options=options).stdout
                    expected = self.counts()
                    self.assertEqual(self.trace(binary, rounds, 120, options=options).stdout, calm)
                    self.assert_complete()
                    self.assertEqual(self.counts(), expected)
                    self.assertIn("on_timer", self.functions())

    def test_whole_static_program_is_the_same_on_both_backends(self):
        binary, listed = program("awkward.S", "-static"), []
        for backend in ("recompile", "ptrace"):
            self.run_command("setarch", "-R", harness.ZENSCOPE, "trace", "--backend", backend,
                             "-o", "t", "--", binary, env={"PATH": os.environ["PATH"]})
            self.assertEqual(self.assert_complete()["backend"], backend)
            listed.append(self.insns())
        self.assert_same_list(*listed)

    def test_starts_at_the_first_instruction_of_the_loader(self):
        self.trace(program("awkward.S", "-pie"))
        loader = Path("/lib64/ld-linux-x86-64.so.2").resolve()
        entry = int.from_bytes(loader.read_bytes()[24:32], "little")
        self.assertEqual(self.insns("--top", 1), [f"{loader.name},{entry:#x}"])

    def test_signal_handlers(self):
        binary = program("signals.c", NOW)
        for function, case in (("nested", "nested"), ("faults", "faults"), ("jumps_out", "jumps_out"),
                               ("interrupted_below", "alternate_above"), ("read_one", "restarted"),
                               ("read_one", "not_restarted")):
            with self.subTest(case=case):
                self.assert_matches_reference(function, binary, case)

    def test_stack_switches_and_jumps(self):
        binary = program("processes.c", NOW)
        libc = self.run_command("gcc", "-print-file-name=libc.so.6").stdout.strip()
        listing = self.run_command("objdump", "--disassemble=swapcontext", libc).stdout
        load = "libc.so.6,0x" + next(line for line in listing.splitlines() if line.endswith(",%rsp")).split(":")[0].strip()

        def own_context(lines):
            """The stepper also lists the coroutine, which has every other turn."""
            kept, is_own = [], True
            for line in lines:
                kept += [line] * is_own
                is_own ^= line == load
            return kept

        self.assert_matches_reference("resumes", binary, "contexts", keep=own_context)
        self.assert_matches_reference("long_jumps", binary, "long_jumps")

    def test_rethrown_exception(self):
        self.assert_matches_reference("catches", program("exceptions.cc", NOW, "-static-libstdc++", "-static-libgcc"))

    def test_tail_call_and_cold_section(self):
        self.assert_matches_reference("splits", program("libraries.c", NOW), "cold_and_tail")

    def test_rewritten_code(self):
        for case in ("directly", "by_read", "patched_text", "straddling", "far_from_everything",
                     "with_alignment_check"):
            with self.subTest(case=case):
                self.assert_matches_reference(case, program("generated.c", NOW), case)

    def test_avx2(self):
        if not has("avx2"):
            self.skipTest("this CPU has no AVX2")
        self.assert_matches_reference("vectors", program("libraries.c", NOW), "vectors")

    def test_avx512(self):
        if not has("avx512f"):
            self.skipTest("this CPU has no AVX-512")
        self.assert_matches_reference("wide_vectors", program("libraries.c", NOW), "wide_vectors")


if __name__ == "__main__":
    harness.main()
