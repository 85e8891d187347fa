"""Profiles for compilers and for pprof, from traces and surveys, each given to the tool that reads it."""

import collections
import glob
import gzip
import os
import re
import shlex
import shutil

import harness
import recordings
import surveys

SOURCE = harness.ROOT / "tests/survey/programs/lopsided.c"
FORMATS = ("llvm", "bolt", "autofdo")
LAYOUTS = (("-pie",), ("-no-pie",), ("-pie", "-fuse-ld=lld"))
BASE, ANY_BRANCH, ANY_CALL, MISPREDICTED = 0x400000, 1 << 3, 1 << 4, 1
IBS_TAKEN, IBS_BRANCH = 1 << 35, 1 << 37


def coverage(ranges, address):
    return sum(count for (start, end), (count,) in ranges.items() if start <= address <= end)


def lopsided(*flags):
    return harness.compile_program(SOURCE, "-gdwarf-4", "-Wl,--emit-relocs", *flags)


class Case(surveys.Case):
    def tool(self, name):
        return self.need(min(glob.glob(f"/usr/bin/{name}-[0-9]*"), default=name))

    def trace(self, *command, name="a.trace", options=()):
        self.zenscope("trace", "-o", name, *options, "--", *command)
        return name

    def follow_advice(self, form, *arguments):
        """Exports, runs the command that the export prints, and returns what that says."""
        said = self.zenscope("report", *arguments, "--format", form, "-o", "the profile").stderr
        tool, *words = shlex.split(re.search("next: (.*)", said)[1])
        done = self.run_command(self.tool(tool), *words)
        return done.stdout + done.stderr

    def passages(self, *arguments):
        """The ranges and the branches, as BOLT gets them."""
        found = {"F": {}, "B": {}}
        for line in self.zenscope("report", *arguments, "--format", "bolt").stdout.splitlines():
            kind, start, end, *counts = line.split()
            found[kind][int(start, 16), int(end, 16)] = tuple(map(int, counts))
        return found["F"], found["B"]

    def refusal(self, *arguments, status=1):
        """What each of the formats says as it fails."""
        (said,) = {self.zenscope("report", *arguments, "--format", form, "-o", "out", status=status).stderr
                   for form in FORMATS}
        self.assertFalse((self.dir / "out").exists())
        return said

    def steps(self, trace, program):
        """The program's instructions in order, but for its stubs."""
        rows = self.csv("report", trace, "--view", "insns", "--module", "lopsided")
        sections = self.run_command("readelf", "-SW", program).stdout
        stubs = range(*(int(re.search(rf" \.{name} +PROGBITS +(\w+)", sections)[1], 16) for name in ("plt", "text")))
        return [address for row in rows if (address := int(row["address"], 16)) not in stubs]

    def llvm_calls(self, *inputs):
        self.follow_advice("llvm", *inputs)
        self.run_command(self.tool("llvm-profdata"), "merge", "--sample", "--text", "llvm.prof", "-o", "text")
        return {name: int(calls) for name, calls in re.findall(r"(?m)^(\w+):\d+:(\d+)$", (self.dir / "text").read_text())}


class Compilers(Case):
    def test_ranges_cover_what_ran_and_merge(self):
        trace = self.trace(lopsided())
        ran = collections.Counter(self.steps(trace, lopsided()))
        ranges, branches = self.passages(trace, trace)
        for address, count in ran.items():
            self.assertEqual(coverage(ranges, address), 2 * count)
        # A range starts only where a branch leads, but for the program's first.
        entry = next(iter(ran))
        self.assertLessEqual({start for start, _ in ranges}, {to for _, to in branches} | {entry})

    def test_llvm_profgen_counts_the_calls_in_any_layout(self):
        for flags in LAYOUTS:
            with self.subTest(flags):
                calls = self.llvm_calls(self.trace(lopsided(*flags)))
                self.assertEqual([calls["main"], calls["step"], calls["rare"]], [1, 1000, 101])

    def test_clang_weighs_the_branch(self):
        clang = [self.need("clang"), "-O2", "-g", "-fdebug-info-for-profiling", SOURCE]
        self.run_command(*clang, "-o", "app")
        self.follow_advice("llvm", self.trace("./app"))
        code = self.run_command(*clang, "-fprofile-sample-use=llvm.prof", "-S", "-emit-llvm", "-o", "-").stdout
        weights = re.findall(r'"branch_weights", i32 (\d+), i32 (\d+)', code)
        self.assertIn(9, [round(int(b) / int(a)) for a, b in weights if int(a)])

    def test_create_gcov_counts_the_calls_in_any_layout(self):
        for flags in LAYOUTS[:2]:
            with self.subTest(flags):
                self.follow_advice("autofdo", self.trace(lopsided(*flags)))
                dumped = self.run_command(self.need("dump_gcov"), "--gcov_version=2", "gcc.afdo").stdout
                self.assertRegex(dumped, r"step total:\d+ head:1000\n")
                self.assertRegex(dumped, r"rare:100\b")

    def test_bolt_rewrites_the_program(self):
        shutil.copy(lopsided(), self.dir / "my app")
        said = self.follow_advice("bolt", self.trace("./my app"))
        self.assertRegex(said, r"traces mismatching disassembled function contents: \d+ \(0\.\d%\)")
        self.assertRegex(said, r"[1-9]\d* out of \d+ functions in the binary .* have non-empty execution profile")
        self.assertEqual(self.run_command("./bolted").stdout, self.run_command("./my app").stdout)

    def test_bolt_without_relocations(self):
        program = harness.compile_program(SOURCE)
        self.follow_advice("bolt", self.trace(program))
        self.assertEqual(self.run_command("./bolted").stdout, self.run_command(program).stdout)

    def test_the_advice_for_rust(self):
        rustc = [self.need("rustc"), "-O", "-g", harness.ROOT / "tests/report/programs/own/src/main.rs"]
        self.run_command(*rustc)
        trace = self.trace("./main", 1, 2)
        self.follow_advice("llvm", trace)
        flags = re.findall(r"-Z[\w=.-]*\w", self.zenscope("report", trace, "--format", "llvm").stderr)
        self.run_command(*rustc, *flags, "--emit=llvm-ir", env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
        self.assertIn('"function_entry_count"', (self.dir / "main.ll").read_text())

    def test_go_is_told_what_its_compiler_takes(self):
        self.build_go("tests/report/programs/parse.go", "parse")
        trace = self.trace("./parse", 1)
        for form in FORMATS:
            said = self.zenscope("report", trace, "--format", form).stderr
            self.assertIn("go build -pgo", said)
            self.assertNotIn("next:", said)

    def test_the_module_is_the_program_behind_a_shell_or_the_chosen_one(self):
        trace = self.trace("sh", "-c", f"{lopsided()}; true")
        self.assertEqual(self.llvm_calls(trace)["step"], 1000)
        self.assertRegex(self.zenscope("report", trace, "--format", "bolt", "--module", "libc").stderr, r"llvm-bolt \S*libc.so")
        self.assertIn("holds one module", self.refusal(trace, "--module", "l*", status=2))
        self.assertIn("libabsent", self.refusal(trace, "--module", "libabsent"))

    def test_source_keeps_the_ranges_of_those_files(self):
        trace = self.trace(lopsided())
        only = "--source", "lopsided.c"
        kept = collections.Counter(int(row["address"], 16) for row in self.csv("report", trace, "--view", "insns", *only))
        ranges, _ = self.passages(trace, *only)
        ran = set(self.steps(trace, lopsided()))
        self.assertLess(set(kept), ran)
        self.assertEqual({address: coverage(ranges, address) for address in ran}, {address: kept[address] for address in ran})
        calls = self.llvm_calls(trace, *only)
        self.assertEqual([calls["main"], calls["step"], calls["rare"]], [1, 1000, 101])
        self.assertIn("taken for cold", self.zenscope("report", trace, "--format", "bolt", *only).stderr)
        self.assertRegex(self.follow_advice("bolt", trace, *only), r"mismatching disassembled function contents: 0 ")
        self.follow_advice("autofdo", trace, *only)
        self.assertRegex(self.run_command(self.need("dump_gcov"), "--gcov_version=2", "gcc.afdo").stdout, r"step total:\d+ head:1000\n")
        self.assertIn("did you mean 'lopsided.c'", self.refusal(trace, "--source", "lopsidde.c"))

    def test_source_chooses_the_library_that_has_those_files(self):
        self.run_command("gcc", "-O2", "-g", "-shared", "-fPIC", "-Dmain=run", SOURCE, "-o", "libown.so")
        self.run_command("gcc", "-g", "-xc", "-", "-xnone", "./libown.so", "-o", "app", input="int run(void); int main(void) { return run(); }")
        self.assertEqual(self.llvm_calls(self.trace("./app"), "--source", "lopsided.c")["step"], 1000)

    def test_a_truncated_trace_is_exported_with_a_warning(self):
        trace = self.trace(lopsided(), options=("--function", "main", "--limit", 2000))
        for form in (*FORMATS, "pprof"):
            self.assertIn("truncated", self.zenscope("report", trace, "--format", form, "-o", "out").stderr)
            self.assertGreater((self.dir / "out").stat().st_size, 20)

    def test_other_builds_are_refused(self):
        shutil.copy(lopsided(), self.dir / "old")
        old, new = self.trace("./old"), self.trace(lopsided("-no-pie"), name="b.trace")
        self.assertIn("different programs or builds", self.refusal(old, new))
        self.assertIn("different builds", self.refusal(self.trace(lopsided(), name="c.trace"), new))
        shutil.copy(lopsided("-no-pie"), self.dir / "old")
        self.assertIn("rebuilt", self.refusal(old))

    def test_a_program_without_lines_is_warned_of(self):
        self.assertIn("build it with -g", self.zenscope("report", self.trace(lopsided("-g0")), "--format", "llvm").stderr)


class Surveys(Case):
    def survey(self, stacks, branch_filter=ANY_BRANCH, program=None, name="perf.data"):
        made = recordings.Recording().event("branches", 0, 4, recordings.BRANCH_STACK, branch_filter=branch_filter)
        made.mmap(program or lopsided("-no-pie"), BASE + 0x1000, offset=0x1000)
        for stack in stacks:
            made.sample(stack[-1][1], branches=[(*branch, MISPREDICTED) for branch in reversed(stack)])
        return self.write(made.file(), name)

    def symbol(self, name):
        return int(re.search(rf"(\w+) T {name}\n", self.run_command("nm", lopsided("-no-pie")).stdout)[1], 16)

    def taken(self):
        """The loop's taken branches, in order."""
        trace = self.trace(lopsided("-no-pie"), options=("--function", "main"))
        steps, (_, branches) = self.steps(trace, lopsided("-no-pie")), self.passages(trace)
        return [pair for pair in zip(steps, steps[1:]) if pair in branches], steps

    def test_branch_stacks_that_miss_nothing_give_the_counts_of_the_trace(self):
        taken, steps = self.taken()
        taken = taken[:-4]
        stacks = [taken[i:i + 16] for i in range(0, len(taken) - 1, 15)]
        ranges, branches = self.passages(self.survey(stacks))
        seen = collections.Counter(branch for stack in stacks for branch in stack)
        self.assertEqual(branches, {branch: (n, n) for branch, n in seen.items()})
        for address in set(steps):
            expected = sum(before[1] <= address <= after[0] for before, after in zip(taken, taken[1:]))
            self.assertEqual(coverage(ranges, address), expected)
        calls = sum(n for (_, to), n in seen.items() if to == self.symbol("step"))
        self.assertEqual(self.llvm_calls("perf.data", "perf.data")["step"], 2 * calls)

    def test_ibs_that_sees_every_branch_gives_the_counts_of_the_trace(self):
        program = lopsided("-no-pie")
        taken, steps = self.taken()
        listing = self.run_command(self.need("objdump"), "-d", "--no-show-raw-insn", program).stdout
        branches = {int(at, 16) for at in re.findall(r"(\w+):\t(?:j|call|ret)", listing)}
        made, taken = recordings.Recording("zen4").ibs(), set(taken)
        made.mmap(program, BASE + 0x1000, offset=0x1000)
        for at, to in zip(steps, steps[1:]):
            if at in branches:
                made.op(at, IBS_BRANCH | IBS_TAKEN * ((at, to) in taken), target=to)
        ranges, _ = self.passages(self.write(made.file()))
        for address, count in collections.Counter(steps).items():
            if count > 1:
                self.assertEqual(coverage(ranges, address), count)

    def test_source(self):
        survey = self.survey([self.taken()[0][100:116]])
        self.assertEqual(self.passages(survey, "--source", "lopsided.c"), self.passages(survey))
        self.assertIn("did you mean 'lopsided.c'", self.refusal(survey, "--source", "lopsidde.c"))

    def test_each_lane_finds_the_loop(self):
        for machine in "zen2,kernel=6.14", "zen3", "zen5":
            with self.subTest(machine):
                self.sample("-b", "--", surveys.busy(), machine=machine)
                edge = self.csv("report", "perf.data", "--view", "edges", "--function", "in_main")[0]
                ranges, _ = self.passages("perf.data")
                self.assertIn((int(edge["to"], 16), int(edge["from"], 16)), ranges)
                self.assertIn("in_main", self.llvm_calls("perf.data"))

    def test_what_cannot_give_ranges_is_refused(self):
        stack = self.taken()[0][:16]
        self.assertIn("every kind of branch", self.refusal(self.survey([stack], ANY_CALL)))
        other = self.survey([stack], program=lopsided("-no-pie", "-O1"), name="other.data")
        self.assertIn("different builds", self.refusal(self.survey([stack]), other))
        made = recordings.Recording().event()
        made.sample(BASE)
        self.assertIn("hold no branches", self.refusal(self.write(made.file())))


class Pprof(Case):
    def pprof(self, *options):
        return self.run_command(self.need("go"), "tool", "pprof", "-symbolize=none", *options, "the profile").stdout

    def top(self, *options):
        """Name -> (flat, cumulative)."""
        rows = re.findall(r"(?m)^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*)$", self.pprof("-top", "-nodefraction=0", *options))
        return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}

    def test_a_trace_has_its_counts_lines_and_inlined_frames(self):
        trace = self.trace(lopsided())
        self.assertIn(f"of {self.json('report', trace)['instructions']} total", self.follow_advice("pprof", trace))
        own = {row["function"]: int(row["instructions"]) for row in self.csv("report", trace, "--view", "functions")}
        top = self.top("-noinlines")
        self.assertEqual(top["step"], (own["step"], own["step"] + own["rare"] * 100 // 101))
        line = SOURCE.read_text().split("/* inlined */")[0].count("\n") + 1
        self.assertIn(f"add {SOURCE}:{line} (inline)", self.top("-lines"))
        build_id = re.search(r"Build ID: (\w+)", self.run_command("readelf", "-n", lopsided()).stdout)[1]
        self.assertRegex(self.pprof("-raw"), rf"Mappings\n1: 0x1000/0x2000/0x1000 {lopsided()} {build_id} \[FN\]\[FL\]\[LN\]\[IN\]")
        self.assertIn(b"evidence: exact", gzip.decompress((self.dir / "the profile").read_bytes()))

    def test_lazy_binding_stays_under_its_caller(self):
        trace = self.trace(lopsided())
        self.follow_advice("pprof", trace)
        stacks = [line.rsplit(" ", 1) for line in self.zenscope("report", trace, "--format", "folded").stdout.splitlines()]
        self.assertTrue(any(";main;_dl_fixup" in stack for stack, _ in stacks))
        self.assertEqual(self.top("-noinlines")["main"][1], sum(int(count) for stack, count in stacks if "main" in stack.split(";")))

    def test_filters_and_the_limit_on_stacks(self):
        trace = self.trace(lopsided())
        for options in ("--function", "step", "--callees"), ("--module", "libc"), ("--top", 5):
            rows = self.csv("report", trace, "--view", "functions", *(() if "--top" in options else options))
            total = sum(int(row["instructions"]) for row in rows)
            self.assertIn(f"of {total} total", self.follow_advice("pprof", trace, *options))
        self.assertIn("without its callers", self.pprof("-comments"))
        self.assertIn("stpe", self.zenscope("report", trace, "--format", "pprof", "--function", "stpe", status=1).stderr)

    def test_time_adds_up_as_in_the_functions_view(self):
        trace = self.trace("sh", "-c", "sleep 0.05; true")
        self.follow_advice("pprof", trace, "--wall")
        total = float(re.search(r"of ([\d.]+)ns total", self.pprof("-top", "-unit=ns"))[1])
        rows = self.csv("report", trace, "--view", "functions", "--wall")
        self.assertAlmostEqual(total / sum(int(row["wall_ns"]) for row in rows), 1, places=3)

    def test_a_survey_has_its_samples_and_callers(self):
        self.sample("-e", "cpu-clock:u", "-g", "--", surveys.busy())
        self.follow_advice("pprof", "perf.data")
        top, samples = self.top("-noinlines"), self.shares("perf.data")
        self.assertEqual(top["in_main"][0], samples["in_main"])
        self.assertGreaterEqual(top["main"][1], samples["in_main"])


if __name__ == "__main__":
    harness.main()
