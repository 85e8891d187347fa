"""--source, inlined functions, and the coverage of optimised code."""

import os
import re
import subprocess
from pathlib import Path

import harness
from reporting import Case, library_client, line_of, program

OWN = harness.ROOT / "tests/report/programs/own"
TALLY = "own/src/tally.c"
ROUNDS = 7


class Sources(Case):
    def setUp(self):
        super().setUp()
        self.tally = self.dir / self.trace(program(TALLY), ROUNDS)

    def files(self, *globs, **options):
        flags = [word for glob in globs for word in ("--source", glob)]
        rows = self.csv("report", self.tally, "--view", "lines", *flags, **options)
        return {Path(row["file"]).name for row in rows}

    def test_the_forms_of_a_glob(self):
        for glob in "tally.c", "t?lly.*", "*/own/src/*", "own/src", f"{OWN}/src/", "own/**/tally.c":
            self.assertEqual(self.files(glob), {"tally.c"}, glob)
        self.assertEqual(self.files("mix.h", "tally.c"), {"mix.h", "tally.c"})
        # The header was included as src/../vendor/mix.h.
        for glob, files in ("src", {"tally.c"}), ("./vendor/*.h", {"mix.h"}), (".", {"mix.h", "tally.c"}):
            self.assertEqual(self.files(glob, cwd=OWN), files, glob)

    def test_a_glob_that_matches_nothing(self):
        for view in "summary", "coverage", "insns", "calls":
            message = self.refusal("report", self.tally, "--view", view, "--source", "talyl.c")
            self.assertRegex(message, "no source file .* matches 'talyl.c'; did you mean 'tally.c'")
        self.assertIn("'vendor'", self.refusal("report", self.tally, "--source", "tally.c", "--source", "vendr/*.h"))
        self.assertIn("tally.c", self.refusal("diff", self.tally, self.tally, "--source", "talyl.c"))

    def test_every_view_keeps_the_instructions_that_addr2line_places_there(self):
        ran = [row["address"] for row in self.view(self.tally, "insns", "--module", "tally")]
        chains = self.run_command(self.need("addr2line"), "-aie", program(TALLY), *set(ran)).stdout
        own = {int(chain.split()[0], 16) for chain in re.split(r"^(?=0x)", chains, flags=re.M) if "tally.c" in chain}
        expected = [address for address in ran if int(address, 16) in own]
        only = "--source", "tally.c"
        self.assertLess(len(expected), len(ran))
        self.assertEqual([row["address"] for row in self.view(self.tally, "insns", *only)], expected)
        for view, column in ("functions", "instructions"), ("lines", "instructions"), ("calls", "own"):
            self.assertEqual(sum(int(row[column]) for row in self.view(self.tally, view, *only)), len(expected))
        folded = self.text("report", self.tally, "--format", "folded", *only).split()
        self.assertEqual(folded[::2], ["main", "main;leaf"])
        self.assertEqual(sum(map(int, folded[1::2])), len(expected))
        self.assertEqual(self.json("diff", self.tally, self.tally, *only)["before"], len(expected))
        for export in "callgrind", "lcov", "perfetto":
            self.assertNotRegex(self.text("report", self.tally, "--format", export, *only), r"mix\.h|vendor_|strtoul")

    def test_code_inlined_from_elsewhere_counts_as_the_line_that_calls_it(self):
        def cost(*options):
            rows = self.view(self.tally, "lines", "--function", "main", *options)
            return sum(int(row["instructions"]) for row in rows
                       if row["function"] == "vendor_mix" or row["line"] == str(line_of(TALLY, "mixes")))
        self.assertEqual(cost("--source", "tally.c"), cost())

    def test_inlined_calls_are_rows_of_the_tree(self):
        rows = self.view(self.tally, "calls", "--function", "main", "--inlines", "--module", "tally")
        shape = [(int(row["depth"]), row["function"], row["kind"]) for row in rows]
        start = shape.index((1, "outer", "inlined"))
        self.assertEqual(shape[start + 1:start + 3], [(2, "inner", "inlined"), (3, "leaf", "call")])
        self.assertEqual((rows[start]["calls"], rows[start + 2]["calls"]), ("", str(ROUNDS)))
        plain = self.view(self.tally, "calls", "--function", "main", "--module", "tally")
        self.assertEqual(rows[0]["inclusive"], plain[0]["inclusive"])

        rooted = self.view(self.tally, "calls", "--function", "outer", "--inlines")
        self.assertEqual([row["function"] for row in rooted], ["outer", "inner", "leaf"])
        self.assertEqual(rooted[0]["inclusive"], rows[start]["inclusive"])
        inside = self.view(self.tally, "insns", "--function", "outer", "--inlines", "--callees")
        self.assertEqual(len(inside), int(rooted[0]["inclusive"]))

    def test_an_inlined_function_is_selected_or_refused_for_having_no_calls(self):
        trace = self.trace(program(TALLY), ROUNDS, options=("--memory",))
        chosen = ("--function", "outer", "--inlines")
        machine = {**os.environ, "ZENSCOPE_CALIBRATION": str(harness.ROOT / "tests/model/machine.json")}
        for view in (["sharing"], ["branches"], ["memory"], ["memory", "--by", "object"]):
            self.zenscope("report", trace, *chosen, "--view", *view, env=machine)
        for options in (["--view", "slowest"], ["--view", "waits"], ["--format", "perfetto"]):
            refusal = self.zenscope("report", trace, *chosen, *options, status=1).stderr
            self.assertIn("use its caller 'main'", refusal)

    def test_surveys_alike(self):
        if not next(lane for lane in self.json("doctor")["lanes"] if lane["name"] == "timer")["available"]:
            self.skipTest("this machine does not let a process be sampled")
        self.zenscope("sample", "-e", "cpu-clock:u", "--call-graph", "dwarf", "--", program(TALLY), 20_000_000)
        folded = self.text("report", "perf.data", "--format", "folded", "--inlines", "--source", "tally.c")
        stacks = {stack: int(count) for stack, count in map(str.split, folded.splitlines())}
        self.assertEqual(max(stacks, key=stacks.get), "main;outer;inner;leaf")
        rooted = self.view("perf.data", "calls", "--function", "inner", "--inlines")
        self.assertEqual([row["function"] for row in rooted], ["inner", "leaf"])
        callgrind = self.text("report", "perf.data", "--format", "callgrind", "--source", "tally.c")
        self.assertRegex(callgrind, rf"calls=.*\n0x[0-9a-f]+ {line_of(TALLY, 'calls leaf')} ")


class Coverage(Case):
    def cover(self, trace, *options, **more):
        return self.json("report", trace, "--view", "coverage", *options, **more)

    def test_inlined_functions_are_rows(self):
        trace = self.trace(program(TALLY), ROUNDS)
        report = self.cover(trace, "--source", "tally.c")
        rows = {row["function"]: (row["inlined"], row["blocks_covered"] > 0) for row in report["by_function"]}
        self.assertEqual(rows, {"main": (False, True), "leaf": (False, True), "outer": (True, True),
                                "inner": (True, True), "complain": (True, False)})
        self.assertEqual((report["functions"]["covered"], report["functions"]["total"]), (4, 5))
        self.assertIn(("inlined function", "complain", line_of(TALLY, "complain")),
                      [(row["kind"], row["function"], row["line"]) for row in report["missed"]])
        lcov = self.text("report", trace, "--format", "lcov", "--source", "tally.c").splitlines()
        self.assertLessEqual({f"FNDA:{ROUNDS},inner", "FNDA:0,complain", f"FN:{line_of(TALLY, 'complain')},complain"},
                             set(lcov))

    def test_a_cold_part_has_blocks_but_is_no_function(self):
        trace = self.trace(program("throws.cc"))
        report = self.cover(trace, "--source", "throws.cc")
        cold = [row for row in report["by_function"] if ".cold" in row["function"]]
        self.assertGreater(sum(row["blocks"] - row["blocks_covered"] for row in cold), 0)
        self.assertEqual(report["functions"]["total"], len(report["by_function"]) - len(cold))
        self.assertNotIn(".cold", self.text("report", trace, "--format", "lcov", "--source", "throws.cc"))

    def test_the_gate_counts_only_the_chosen_files(self):
        trace = self.trace(program(TALLY), ROUNDS)
        self.cover(trace, "--source", "tally.c", "--fail-under", 100, status=3)
        self.cover(trace, "--source", "mix.h", "--fail-under", 100)

    def test_lines_that_were_optimised_away(self):
        for compiler in "gcc", self.need("clang"):
            for level in "-O0", "-O2":
                self.run_command(compiler, "-g", level, "-w", OWN / "src/tally.c")
                report = self.cover(self.trace("./a.out", ROUNDS), "--source", "tally.c")
                gone = {row["line"] for row in report["optimised_away_lines"]}
                self.assertEqual(report["optimised_away"], len(gone))
                self.assertEqual(any("blurs lines" in note for note in report["notes"]), level == "-O2")
                if level == "-O0":
                    self.assertEqual(gone, set())
                    continue
                self.assertLessEqual({line_of(TALLY, "unused"), line_of(TALLY, "dead")}, gone)
                self.assertNotIn(line_of(TALLY, "mixes"), gone)
                self.assertNotRegex(str(report["optimised_away_lines"]), "never compiled|in a comment|verbose = 0")

    def test_optimisation_without_variables_to_show_it(self):
        for level, warning in ("-O2", "is optimised, which blurs"), ("-O0", "does not show whether"):
            self.run_command(self.need("clang"), "-gline-tables-only", level, "-w", OWN / "src/tally.c")
            self.assertIn(warning, str(self.cover(self.trace("./a.out", ROUNDS), "--source", "tally.c")["notes"]))

    def test_text_in_a_string_is_no_statement(self):
        (self.dir / "raw.cc").write_text(r"""#define PTR "x"
int puts(const char *) asm("puts");
int main() {
  puts(R"x(
)" ); hidden = 1;
again();
)x");
  puts(PTR"\n");
#if 0
  a 5" disk
#endif
  int unused = '\'' + '"';
  return 0;
}
""")
        self.run_command("g++", "-g", "-O2", "-w", "raw.cc")
        report = self.cover(self.trace("./a.out"), "--source", "raw.cc")
        self.assertEqual({row["line"] for row in report["optimised_away_lines"]} - {13}, {12})

    def test_a_rust_file_without_its_standard_library(self):
        source = OWN / "src/main.rs"
        for level in 0, 3:
            self.run_command(self.need("rustc"), "-g", f"-Copt-level={level}", source)
            trace = self.trace("./main", 1, 2)
            report = self.cover(trace, "--source", "main.rs")
            self.assertEqual([row["file"] for row in report["by_file"]], [str(source)])
            self.assertEqual(report["optimised"], level > 0)
            self.assertEqual({row["function"] for row in report["by_function"] if not row["blocks_covered"]},
                             {"main::never"})
            self.zenscope("report", trace, "--format", "lcov", "--source", "main.rs", "-o", "info")
            self.run_command(self.need("genhtml"), "-o", "html", "info")

    def test_one_function_of_an_attached_process(self):
        with subprocess.Popen([program("serves.c")], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                said = self.zenscope("trace", "--pid", server.pid, "--function", "serve", "--limit", 2000, "-o", "t", status=None)
            finally:
                server.kill()
        if "ptrace was refused" in said.stderr:
            self.skipTest("this machine does not allow attaching")
        self.assertEqual({row["function"]: row["blocks_covered"] > 0 for row in self.cover("t")["by_function"]},
                         {"serve": True, "complain": False})

    def test_a_library_trace_whatever_its_region_is_named(self):
        client = library_client("tests/report/programs/region.c")
        for name in "sign", "my region", "main":
            self.run_command(client, name, "saved.trace")
            report = self.cover("saved.trace")
            self.assertEqual({row["function"]: row["blocks_covered"] > 0 for row in report["by_function"]},
                             {"sign": True, "negative": False}, name)
            self.assertEqual(report["directions"]["percent"], 50)


if __name__ == "__main__":
    harness.main()
