"""Coverage, cost and constant-time checks, and their exit statuses."""

import json
import os
import re
import shutil

import harness
from reporting import Case, line_of, program

GATE = 3


class Coverage(Case):
    def coverage(self, traces, *options, **more):
        return self.json("report", *traces, "--view", "coverage", *options, **more)

    def test_runs_merge_until_every_block_has_run(self):
        for flags in (("-O0",), ("-O2",), ("-O2", "-falign-labels=64", "-falign-jumps=64")):
            with self.subTest(flags=flags):
                traces = [self.trace(program("classify.c", *flags), n) for n in (5, -1, 500)]
                gate = ["--function", "classify", "--fail-under", 100]
                first = self.coverage(traces[:1], *gate, status=GATE)
                lines = {miss["line"] for miss in first["missed"] if miss["kind"] == "block"}
                self.assertEqual(lines, {line_of("classify.c", c) for c in ("negative", "large")})
                self.assertEqual(first["directions"], {"covered": 2, "total": 4, "percent": 50})
                self.coverage(traces[:2], *gate, status=GATE)
                whole = self.coverage(traces, *gate)
                self.assertEqual((whole["percent"], whole["missed"]), (100, []))
                self.assertEqual(whole["blocks"]["total"], first["blocks"]["total"])

    def test_a_jump_table_gives_the_same_blocks_whatever_ran(self):
        for flags in ((), ("-fno-pie", "-no-pie")):
            traces = [self.trace(program("classify.c", *flags), n) for n in range(6)]
            each = [self.coverage([t], "--function", "dispatch") for t in traces[:3]]
            self.assertEqual(len({report["blocks"]["total"] for report in each}), 1)
            self.assertIn(line_of("classify.c", "case zero"), [m["line"] for m in each[1]["missed"]])
            self.coverage(traces, "--function", "dispatch", "--fail-under", 100)

    def test_the_default_is_the_program_s_own_code(self):
        for flags in ((), ("-static",), ("-g0",)):
            report = self.coverage([self.trace(program("classify.c", *flags), 5)])
            self.assertEqual({f["function"] for f in report["by_function"] if not f["inlined"]},
                             {"main", "classify", "dispatch", "churn", "unused"})
            inlined = [f for f in report["by_function"] if f["inlined"]]
            self.assertEqual([f["function"] for f in inlined], [] if "-g0" in flags else ["mix"])
            self.assertEqual((report["functions"]["covered"], report["functions"]["total"]),
                             (4 + len(inlined), 5 + len(inlined)))

    def test_a_trace_of_one_function_covers_what_that_can_call(self):
        trace = self.trace(program("calls.c"), "t", options=["--function", "first_link"])
        report = self.coverage([trace], "--fail-under", 100)
        self.assertEqual([f["function"] for f in report["by_function"]], ["first_link", "middle_link", "last_link"])

    def test_a_function_that_never_ran_has_none(self):
        trace = self.trace(program("classify.c"), 5)
        self.assertEqual(self.coverage([trace], "--function", "unused")["percent"], 0)
        self.assertIn("unknown function", self.refusal("report", trace, "--view", "coverage", "--function", "zzz"))

    def test_inlined_code_is_covered_where_it_lies(self):
        idle, busy = (self.trace(program("classify.c"), n) for n in (0, 1))
        self.assertEqual(self.coverage([idle], "--function", "mix", "--inlines")["percent"], 0)
        self.assertEqual(self.coverage([busy], "--function", "mix", "--inlines")["percent"], 100)
        trace = self.trace(program("classify.c", "-Dnoipa=used", "-O3"), 5)
        self.assertIn("only where it was inlined", self.coverage([trace], "--function", "classify")["notes"][0])

    def test_the_gate_fails_on_a_truncated_trace(self):
        trace = self.trace(program("classify.c"), 5, options=["--function", "churn", "--limit", 5])
        self.assertIn("truncated", self.zenscope("report", trace, "--fail-under", 0, status=GATE).stderr)
        self.refusal("report", trace, "--view", "blocks", "--fail-under", 0, status=2)

    def test_a_view_that_contradicts_an_export_is_refused(self):
        trace = self.trace(program("classify.c"), 5)
        for export, view, other in (("lcov", "coverage", "calls"), ("folded", "calls", "coverage"),
                                    ("callgrind", "calls", "insns"), ("perfetto", "calls", "summary")):
            report = ["report", trace, "--format", export]
            self.assertIn(f"not {other}", self.refusal(*report, "--view", other, status=2))
            self.assertEqual(self.text(*report, "--view", view), self.text(*report))

    def test_different_builds_do_not_merge(self):
        traces = [self.trace(program("classify.c", level)) for level in ("-O0", "-O2")]
        self.assertIn("different builds of classify", self.refusal("report", *traces, "--view", "coverage"))


class Cost(Case):
    def churn(self, count, *options, binary=None):
        return self.trace(binary or program("classify.c"), count, options=["--function", "churn", *options])

    def test_the_change_for_each_function_and_the_gate(self):
        small, large = self.churn(1000), self.churn(1100)
        counts = [self.json("report", trace)["instructions"] for trace in (small, large)]
        diff = self.json("diff", small, large)
        self.assertEqual([diff["before"], diff["after"]], counts)
        self.assertAlmostEqual(diff["percent"], 100 * (counts[1] / counts[0] - 1), places=5)
        self.assertEqual([(f["function"], f["change"]) for f in diff["functions"]], [("churn", counts[1] - counts[0])])
        self.zenscope("diff", small, large, "--fail-over", 10)
        self.zenscope("diff", large, small, "--fail-over", 0)
        self.zenscope("diff", small, small, "--fail-over", 0)
        failed = self.zenscope("diff", small, large, "--fail-over", 9, "--format", "markdown", status=GATE)
        self.assertRegex(failed.stdout, r"\| \+10\.00% \| classify \| churn \|")
        self.assertIn("over 9%", failed.stderr)

    def test_a_renamed_rebuild_is_paired_by_function(self):
        shutil.copy(program("classify.c", "-O1"), self.dir / "new")
        diff = self.json("diff", self.churn(100), self.churn(100, binary="./new"))
        (function,) = diff["functions"]
        self.assertTrue(function["before"] and function["after"])
        self.assertEqual(diff["warnings"], [])

    def test_no_gate_passes_on_a_truncated_trace(self):
        whole, cut = self.churn(100_000), self.churn(100_000, "--limit", 1000)
        for gate in (["--fail-over", 50], ["--same", "path"]):
            self.assertIn("truncated", self.zenscope("diff", whole, cut, *gate, status=GATE).stderr)
            self.assertTrue(self.json("diff", cut, cut, *gate, status=GATE)["truncated"])

    def count(self, name, count):
        self.zenscope("count", "--exact", "--function", "churn", "--format", "json", "-o", name,
                      "--", program("classify.c"), count)
        return (self.dir / name).read_text()

    def test_counts_compare_with_each_other_and_with_traces(self):
        text = self.count("a.json", 1000)
        self.count("b.json", 1100)
        expected = self.json("diff", self.churn(1000), self.churn(1100))
        self.assertEqual(self.json("diff", "a.json", "b.json"), expected)
        (self.dir / "saved.json").write_bytes(b"\xef\xbb\xbf\r\n" + text.replace("\n", "\r\n").encode())
        self.assertEqual(self.json("diff", "saved.json", self.churn(1100)), expected)

    def test_another_cpu_or_library_is_warned_of(self):
        counts = json.loads(self.count("a.json", 10))
        for name, brand, build in (("a.json", "One", "aa"), ("b.json", "Another", "bb")):
            counts["cpu"]["brand"] = brand
            counts["modules"][1:] = [{"module": "libc.so.6", "build_id": build}]
            (self.dir / name).write_text(json.dumps(counts))
        self.assertRegex(self.text("diff", "a.json", "b.json"), r"(?s)CPU differs.*build id of libc.so.6 differs")

    def test_what_cannot_be_compared_is_refused_by_cause(self):
        text = self.count("a.json", 10)
        for content, why in ((text[:-20].encode(), "cut short"), (text.encode("utf-16"), "UTF-16"),
                             (2 * text.encode(), "more text"), (b'{"a": }', "not valid JSON"),
                             (b'{"a":' + b"[" * 100_000, "too deep"), (b"{}", "did not write"),
                             (text.replace('"exact"', '"counted"').encode(), "not exact"),
                             (json.dumps({**json.loads(text), "instructions": 1}).encode(), "add up")):
            (self.dir / "bad").write_bytes(content)
            self.assertIn(why, self.refusal("diff", "a.json", "bad"))
        self.assertIn("whole program", self.refusal("diff", "a.json", self.trace(program("classify.c"))))
        self.assertIn("two traces", self.refusal("diff", "a.json", "a.json", "--same", "path"))
        self.assertIn("--memory", self.refusal("diff", self.churn(1), self.churn(1), "--same", "addresses"))
        other = self.churn(1, binary=program("classify.c", "-O1"))
        self.assertIn("different builds", self.refusal("diff", self.churn(1), other, "--same", "path"))

    def test_surveys_compare_only_with_surveys(self):
        self.need_events("sample", "-e", "cpu-clock")
        for name, count in (("a.data", 3_000_000), ("b.data", 30_000_000)):
            self.zenscope("sample", "-e", "cpu-clock", "-o", name, "--", program("classify.c"), count)
        diff = self.json("diff", "a.data", "b.data", "--fail-over", 50, status=GATE)
        self.assertEqual((diff["evidence"], diff["functions"][0]["function"]), ("sampled", "churn"))
        self.assertEqual(diff["after"], self.json("report", "b.data")["samples"])
        self.assertIn("sampled", self.refusal("diff", "a.data", self.churn(1)))
        self.assertIn("sampled", self.refusal("report", "a.data", self.churn(1)))


class Endings(Case):
    def recordings(self, name, script, status):
        command = ["sh", "-c", script]
        self.zenscope("count", "--exact", "--format", "json", "-o", name, "--", *command, status=status)
        return self.trace(*command, status=status), name

    def test_a_killed_run_passes_only_against_its_like(self):
        runs = (self.recordings("a.json", "exit 0", 0), self.recordings("b.json", "exit 7", 7),
                self.recordings("c.json", "kill -TERM $$", 143))
        for good, failed, killed in zip(*runs):
            gate = ["--fail-over", 50]
            for pair in ((good, killed), (killed, good)):
                self.assertIn(f"SIGTERM killed only the run of {killed}",
                              self.zenscope("diff", *pair, *gate, status=GATE).stderr)
            self.assertTrue(self.json("diff", killed, killed, *gate)["passed"])
            self.assertIn("exit status differs (0; 7)", self.json("diff", good, failed, *gate)["warnings"][0])
            self.assertEqual(self.json("diff", failed, failed, *gate)["warnings"], [])

    def test_closed_streams_stay_closed_and_the_status_is_the_program_s(self):
        script = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && exit 1; done; exit 7"
        for command in (["trace"], ["count", "--exact"], ["count"], ["sample", "-e", "cpu-clock"]):
            with self.subTest(command=command):
                self.need_events(*command)
                self.run_command("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", harness.ZENSCOPE, *command,
                                 "--", "sh", "-c", script, status=7)


class Ifuncs(Case):
    def functions(self, trace, name):
        return [row["function"] for row in self.csv("report", trace, "--view", "functions", "--function", name)]

    def test_the_name_means_the_implementations(self):
        for flags in ((), ("-fno-pie", "-no-pie")):
            short, long = (self.trace(program("ifunc.c", *flags), "x" * n) for n in (1, 999))
            self.assertEqual(self.functions(short, "work"), ["usual"])
            covered = self.json("report", short, "--view", "coverage", "--function", "work")["by_function"]
            self.assertEqual({f["function"] for f in covered}, {"usual", "spare"})
            for name in ("work", "strlen"):
                self.zenscope("diff", short, long, "--function", name, "--same", "path", status=GATE)
                self.zenscope("diff", short, short, "--function", name, "--same", "path")

    def test_implementations_that_cannot_be_found_are_asked_for(self):
        shutil.copy(program("ifunc.c"), self.dir / "gone")
        traces = self.trace("./gone"), self.trace(program("ifunc.c", "-DTABLE"))
        (self.dir / "gone").unlink()
        for trace, why in zip(traces, ("missing", "does not name")):
            result = self.zenscope("diff", trace, trace, "--function", "work", "--fail-over", 0, status=1)
            self.assertRegex(result.stderr, f"IFUNC.*{why}.*name of the implementation")
            self.assertEqual(self.functions(trace, "usual"), ["usual"])
        self.assertIn("IFUNC", self.refusal("report", traces[1], "--view", "coverage", "--function", "work"))


class ConstantTime(Case):
    def pair(self, mode, *flags, scope=("--function", "check"), secrets="01"):
        return [self.trace(program("secrets.c", *flags), mode, s, options=["--memory", *scope]) for s in secrets]

    def test_equal_counts_are_not_equal_paths(self):
        traces = self.pair("b")
        diff = self.json("diff", *traces, "--same", "path", status=GATE)
        self.assertEqual(diff["percent"], 0)
        first = diff["first_divergence"]
        self.assertEqual((first["kind"], first["line"]), ("path", line_of("secrets.c", "branch")))
        self.assertNotEqual(first["before"]["address"], first["after"]["address"])
        paths = [[row["address"] for row in self.view(t, "insns")] for t in traces]
        self.assertEqual(first["position"], [a == b for a, b in zip(*paths)].index(False))
        self.assertIn("if ((i ^ secret) & 1)", self.text("diff", *traces, "--same", "path", status=GATE))

    def test_one_secret_index_is_found_in_every_area(self):
        for area in ("global", "stack", "heap", "mapped", "huge", "thread"):
            with self.subTest(area=area):
                traces = self.pair("u" if area == "huge" else area[0])
                self.assertIsNone(self.json("diff", *traces, "--same", "path")["first_divergence"])
                first = self.json("diff", *traces, "--same", "addresses", status=GATE)["first_divergence"]
                self.assertEqual((first["kind"], first["line"]), ("address", line_of("secrets.c", area)))

    def test_aslr_alone_makes_no_difference(self):
        for flags in ((), ("-no-pie",), ("-static",)):
            traces = self.pair("n", *flags, secrets=["0", "1", "2", "345", "6"])
            for other in traces[1:]:
                self.assertTrue(self.json("diff", traces[0], other, "--same", "addresses")["same"])

    def test_every_place_is_listed_with_its_stack_and_kind(self):
        traces = self.pair("a")
        diff = self.json("diff", *traces, "--same", "addresses", status=GATE)
        self.assertEqual([(p["differs"], p["count"], p["line"], p["stack"]) for p in diff["divergences"]], [
            ("path", 3, line_of("secrets.c", "trips"), "check;several"),
            ("cache line", 3, line_of("secrets.c", "lookup"), "check;several;by_line;look_up"),
            ("byte", 3, line_of("secrets.c", "lookup"), "check;several;look_up"),
            ("cache line", 1, line_of("secrets.c", "realigned"), "check;several")])
        self.assertEqual([d["place"] for d in diff["divisions"]], [f"secrets.c:{line_of('secrets.c', 'division')}"])
        self.assertIn("division", " ".join(diff["notes"]))
        by_path = self.json("diff", *traces, "--same", "path", status=GATE)
        self.assertEqual((by_path["first_divergence"]["stack"], len(by_path["divergences"])), ("check;several", 1))

    def test_prefetches_and_flushes_are_listed(self):
        diff = self.json("diff", *self.pair("p"), "--same", "addresses")
        self.assertEqual([row["instruction"].split()[0] for row in diff["prefetches"]], ["prefetcht0", "clflush"])
        self.assertIn("prefetch or cache flush ran at 2", " ".join(diff["notes"]))
        self.assertNotIn("divisions", diff)

    def test_a_difference_inside_an_allocator_points_to_aslr(self):
        for mode, noted in (("l", True), ("h", False)):
            notes = self.json("diff", *self.pair(mode), "--same", "addresses", status=GATE)["notes"]
            self.assertEqual("setarch -R" in " ".join(notes), noted)

    def test_an_environment_is_noted_only_if_it_differs(self):
        binary, options = program("secrets.c"), ["--memory", "--function", "check"]
        traces = [self.trace(binary, "e", secret, options=options, env={"KEY": key})
                  for secret, key in (("0", "a"), ("123", "a"), ("0", "b"))]
        for other, noted in ((traces[1], False), (traces[2], True)):
            notes = self.json("diff", traces[0], other, "--same", "addresses")["notes"]
            self.assertEqual("different environments" in " ".join(notes), noted)

    def test_whole_programs_and_one_function_of_them(self):
        self.zenscope("diff", *self.pair("n", scope=()), "--same", "addresses")
        traces = self.pair("b", scope=())
        self.zenscope("diff", *traces, "--same", "addresses", "--function", "aligned")
        first = self.json("diff", *traces, "--same", "path", "--function", "check", status=GATE)["first_divergence"]
        self.assertEqual(first["line"], line_of("secrets.c", "branch"))

    def test_go_is_told_the_settings_with_which_it_passes(self):
        self.build_go("tests/report/programs/secrets.go", "secrets")

        def compare(function, settings):
            traces = [self.trace("./secrets", secret, options=("--memory", "--function", function), env={**os.environ, **settings})
                      for secret in "ab"]
            return self.json("diff", *traces, "--same", "addresses", status=None)
        notes = " ".join(compare("main.lookUp", {})["notes"])
        settings = dict(re.findall(r"(GO(?:GC|MAXPROCS|DEBUG))=([\w=]+)", notes))
        # On a busy machine Go's start-up is preempted, which may still move the stack.
        tries = lambda function: (compare(function, settings) for _ in range(20))
        self.assertTrue(any([row["stack"] for row in result["divergences"]] == ["main.lookUp"] for result in tries("main.lookUp")))
        self.assertTrue(any(result["same"] for result in tries("main.compare")))

    def test_comparing_nothing_does_not_pass(self):
        trace = self.trace(program("calls.c"), "l", options=["--function", "scenario"])
        result = self.zenscope("diff", trace, trace, "--same", "path", "--function", "_dl_fixup", status=None)
        if "unknown function" in result.stderr:
            self.skipTest("the dynamic loader has no symbols")
        self.assertEqual((result.returncode, "no instructions" in result.stderr), (GATE, True))

    def test_a_trace_that_goes_on_is_not_the_same(self):
        once, twice = (self.trace(program("calls.c"), "r", n, options=["--function", "other"]) for n in (1, 2))
        first = self.json("diff", once, twice, "--same", "path", status=GATE)["first_divergence"]
        self.assertEqual(first["before"]["description"], "ends here")


if __name__ == "__main__":
    harness.main()
