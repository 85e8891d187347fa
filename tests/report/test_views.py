"""The counting views against the list of instructions, objdump and callgrind; and their filters."""

import os
import re
import shutil
from collections import Counter

import harness
from reporting import Case, line_of, program

BRANCH = re.compile(r"(addr32 |bnd |notrack |repz )*(j[a-z]+|call|ret|loop[a-z]*)\b")


class Counts(Case):
    def check_flow(self, trace, code, *options):
        """Blocks, edges and functions, worked out from the order and objdump's listing alone."""
        path = [int(row["address"], 16) for row in self.view(trace, "insns", *options)]
        addresses = sorted(code)
        following = dict(zip(addresses, addresses[1:]))
        blocks, edges = Counter([path[0]]), Counter()
        for here, there in zip(path, path[1:]):
            branch = BRANCH.match(code[here][1])
            falls = there == following.get(here)
            if branch or not falls:
                blocks[there] += 1
            if branch and (not falls or branch[2] in ("jmp", "call", "ret")):
                edges[here, there] += 1
        rows = self.view(trace, "blocks", *options)
        self.assertEqual({int(r["address"], 16): int(r["count"]) for r in rows}, blocks)
        rows = self.view(trace, "edges", *options)
        self.assertEqual({(int(r["from"], 16), int(r["to"], 16)): int(r["count"]) for r in rows}, edges)
        summary = self.json("report", trace, *options)
        self.assertEqual((summary["instructions"], summary["blocks"]), (len(path), len(blocks)))
        return path

    def test_blocks_and_edges_follow_from_the_instructions(self):
        binary = program("classify.c", "-static")
        trace, code = self.trace(binary, 200), self.disassembly(binary)
        whole = self.check_flow(trace, code)
        for last in (1, 7, 1000):
            self.assertEqual(self.check_flow(trace, code, "--last", last), whole[-last:])

    def test_callees_select_what_a_trace_of_the_function_holds(self):
        binary = program("calls.c", "-static")
        whole = self.trace(binary, "l")
        part = self.trace(binary, "l", options=["--function", "catcher"])
        for view in ("insns", "blocks", "edges", "functions", "calls"):
            with self.subTest(view=view):
                self.assertCountEqual(
                    self.view(whole, view, "--function", "catcher", "--callees"), self.view(part, view))

    def test_a_summary_of_one_function_counts_its_outermost_calls(self):
        trace = self.trace(program("calls.c"), "m", 10)
        self.assertEqual(self.json("report", trace, "--function", "odd")["calls"], 1)
        self.assertEqual(self.json("report", self.trace(program("calls.c"), "r", 7), "--function", "leaf")["calls"], 8)

    def test_functions_agree_with_callgrind(self):
        binary = program("calls.c", "-static")
        self.run_command(self.need("valgrind"), "--tool=callgrind", "--callgrind-out-file=out",
                         "--compress-strings=no", "--compress-pos=no", "--separate-recs=1", binary, "m", 5000)
        theirs, function, is_call = Counter(), None, False
        for line in (self.dir / "out").read_text().splitlines():
            if line.startswith("fn="):
                function = line[3:]
            elif line[:1].isdigit() and not is_call:
                theirs[function] += int(line.split()[1])
            is_call = line.startswith("calls=")
        rows = self.view(self.trace(binary, "m", 5000), "functions")
        ours = {row["function"]: int(row["instructions"]) for row in rows}
        for function in ("main", "scenario", "even", "odd", "leaf", "exit"):
            self.assertEqual(ours[function], theirs[function], function)
        self.assertGreater(ours["even"], 20000)

    def test_one_module_in_several_processes_and_files_merges(self):
        binary = program("classify.c")
        once = self.trace(binary, 9)
        twice = self.trace("sh", "-c", '"$0" 9; "$0" 9', binary)

        def counts(*traces):
            rows = self.csv("report", *traces, "--view", "blocks", "--module", "classify")
            self.assertEqual(len({row["address"] for row in rows}), len(rows))
            return {row["address"]: int(row["count"]) for row in rows}

        self.assertEqual(counts(twice), {a: 2 * n for a, n in counts(once).items()})
        self.assertEqual(counts(once, twice), {a: 3 * n for a, n in counts(once).items()})
        threads = self.json("report", twice)["threads"]
        each = [self.json("report", twice, "--thread", n)["instructions"] for n in range(threads)]
        self.assertEqual(sum(each), self.json("report", twice)["instructions"])
        self.assertIn("no thread", self.refusal("report", twice, "--thread", threads))


class Source(Case):
    def setUp(self):
        super().setUp()
        self.recording = self.trace(program("classify.c"), 40)

    def test_summary(self):
        summary = self.json("report", self.recording)
        expected = {"evidence": "exact", "truncated": False, "reasons": [], "threads": 1, "signal": None}
        self.assertEqual({key: summary[key] for key in expected}, expected)
        self.assertEqual(sum(m["instructions"] for m in summary["modules"]), summary["instructions"])
        for line in self.text("report", self.recording).split("Next\n")[1].splitlines():
            self.run_command("sh", "-c", line.replace("zenscope", str(harness.ZENSCOPE), 1))

    def test_annotate_gives_counts_ratios_and_source(self):
        rows = self.view(self.recording, "annotate", "--function", "churn")
        code = self.disassembly(program("classify.c"))
        self.assertLessEqual({int(r["address"], 16) for r in rows}, {a for a in code if code[a][0] == "churn"})
        quarter = [r for r in rows if r["line"] == str(line_of("classify.c", "quarter"))]
        self.assertEqual({r["count"] for r in quarter}, {"10"})
        self.assertIn("sink++;", quarter[0]["source"])
        self.assertIn({"10", "30"}, [{r["taken"], r["not_taken"]} for r in rows])
        text = self.text("report", self.recording, "--view", "annotate", "--function", "churn")
        self.assertRegex(text, r"taken (75|25)\.0% \([13]0 of 40\)")
        self.assertIn("(inlined mix)", text)

    def test_inlined_code_is_attributed(self):
        (own,) = self.view(self.recording, "functions", "--function", "churn")
        lines = self.view(self.recording, "lines", "--function", "churn")
        self.assertEqual(sum(int(r["instructions"]) for r in lines), int(own["instructions"]))
        (mixing,) = (r for r in lines if r["line"] == str(line_of("classify.c", "mixing")))
        self.assertEqual((mixing["function"], mixing["inlined_into"]), ("mix", "churn"))
        (mix,) = self.view(self.recording, "functions", "--inlines", "--function", "mix")
        self.assertEqual(mix["instructions"], mixing["instructions"])

    def test_every_view_obeys_the_filters(self):
        for view in ("functions", "blocks", "lines", "annotate", "calls", "coverage", "edges"):
            with self.subTest(view=view):
                key = "from_function" if view == "edges" else "function"
                rows = self.view(self.recording, view, "--function", "class*")
                self.assertEqual({r[key] for r in rows} - {"main"}, {"classify"})
                rows = self.view(self.recording, view, "--module", "classify")
                self.assertTrue(rows and all("classify" in r.values() for r in rows))
                rows = self.view(self.recording, view, "--top", 2)
                self.assertEqual(len({r[key] for r in rows} if view == "annotate" else rows), 2)
        self.assertEqual(len(self.view(self.recording, "insns", "--top", 5)), 5)

    def test_a_filter_that_keeps_nothing_says_why(self):
        for view in ("summary", "insns", "calls"):
            for name, why in (("mix", "only inlined"), ("unused", "never called"), ("chrun", "'churn'")):
                self.assertIn(why, self.refusal("report", self.recording, "--view", view, "--function", name))
        self.assertIn("'classify'", self.refusal("report", self.recording, "--module", "clasify"))

    def test_dump_and_standard_input(self):
        rows = [r for r in self.csv("dump", self.recording, "--last", 300) if r["address"]]
        self.assertEqual([r["address"] for r in rows],
                         [r["address"] for r in self.view(self.recording, "insns", "--last", 300)])
        self.assertEqual((rows[-1]["bytes"], rows[-1]["instruction"]), ("0f05", "syscall"))
        piped = self.run_command("sh", "-c", 'cat "$1" | "$0" report - --view blocks',
                                 harness.ZENSCOPE, self.recording)
        self.assertEqual(piped.stdout, self.text("report", self.recording, "--view", "blocks"))

    def test_files_of_other_kinds_are_refused_and_a_cut_one_is_marked(self):
        whole = (self.dir / self.recording).read_bytes()
        for content, why in ((b"", "is empty"), (b"hello\n", "neither"), (b"{}", "JSON")):
            (self.dir / "bad").write_bytes(content)
            self.assertIn(why, self.refusal("report", "bad"))
        self.assertIn("No such file", self.refusal("report", "absent"))
        self.assertIn("directory", self.refusal("report", "."))
        self.assertIn("neither", self.refusal("report", "/dev/zero"))
        self.assertIn("one trace", self.refusal("report", self.recording, self.recording, "--view", "insns", status=2))
        (self.dir / "cut").write_bytes(whole[:-10])
        for view in ("summary", "functions", "blocks", "edges", "calls", "lines"):
            self.assertTrue(self.json("report", "cut", "--view", view, "--top", 1)["truncated"])


class Files(Case):
    """Programs and sources that have gone, changed or been given strange names."""

    def build(self, *flags, source="classify.c", name="classify"):
        if not (self.dir / source).exists():
            shutil.copy(harness.ROOT / "tests/report/programs/classify.c", self.dir / source)
        self.run_command("gcc", "-O2", "-g", *flags, f"./{source}", "-o", name)
        return self.dir / name

    def hottest_line(self, trace, *options):
        report = self.json("report", trace, "--view", "lines", "--function", "churn", *options)
        return report["lines"][0], " ".join(report["notes"])

    def test_a_changed_or_deleted_program_is_never_used(self):
        for flags in ((), ("-Wl,--build-id=none",)):
            with self.subTest(flags=flags):
                binary = self.build(*flags)
                trace = self.trace(binary, 50)
                before = self.view(trace, "functions")
                (self.dir / "copy").mkdir(exist_ok=True)
                binary.rename(self.dir / "copy/classify")
                for problem in ("is missing", "has changed"):
                    self.assertEqual(self.view(trace, "functions"), before)
                    line, notes = self.hottest_line(trace)
                    self.assertIsNone(line["line"])
                    self.assertIn(problem, notes)
                    self.assertIn("xor", self.text("report", trace, "--view", "annotate", "--function", "churn"))
                    self.assertIn("--symfs", self.refusal("report", trace, "--view", "coverage"))
                    self.assertIn("mixing", self.hottest_line(trace, "--symfs", "copy")[0]["source"])
                    self.build(*flags, "-O0")

    def test_a_changed_or_missing_source_is_not_shown(self):
        trace = self.trace(self.build(), 50)
        source = self.dir / "classify.c"
        source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
        os.utime(source, (2**32, 2**32))
        line, notes = self.hottest_line(trace)
        self.assertEqual(line["source"], "")
        self.assertIn("has changed", notes)
        self.assertTrue(self.hottest_line(trace, "--any-source")[0]["source"].endswith("/* mixing */"))
        source.unlink()
        text = self.text("report", trace, "--view", "annotate", "--function", "churn")
        self.assertIn("is missing", text)
        self.assertIn("xor", text)

    def test_a_stripped_program_keeps_its_function_bounds(self):
        binary = self.build()
        named = {r["address"]: r for r in self.view(self.trace(binary, 50), "functions", "--function", "churn")}
        self.run_command("objcopy", "--only-keep-debug", binary, "symbols")
        self.run_command("objcopy", "--strip-all", "--add-gnu-debuglink=symbols", binary)
        (self.dir / "symbols").rename(self.dir / "aside")
        trace = self.trace(binary, 50)
        ((address, churn),) = named.items()
        (row,) = self.view(trace, "functions", "--function", f"sub_{address[2:]}")
        self.assertEqual(row["instructions"], churn["instructions"])
        (self.dir / "aside").rename(self.dir / "symbols")
        self.assertIn("mixing", self.hottest_line(trace)[0]["source"])

    def test_strange_names_stay_text(self):
        name = "=a<b>\"c'\n\x1b[31m\udcff,d"
        trace = self.trace(self.build(source="x\x1b\udcfe'.c", name=name), 5)
        (self.dir / trace).rename(self.dir / "it's; x")
        for view in ("summary", "functions", "blocks", "edges", "calls", "annotate", "lines", "coverage"):
            for form in ("text", "json", "csv"):
                output = self.text("report", "it's; x", "--view", view, "--module", "=*", "--format", form)
                self.assertNotRegex(output, "[\x1b\udc80-\udcff]")
        rows = self.view("it's; x", "functions", "--function", "churn")
        self.assertTrue(rows[0]["module"].startswith("'=a<b>\"c'\n"))
        self.assertIn("zenscope report 'it'\\''s; x' --view calls", self.text("report", "it's; x"))


if __name__ == "__main__":
    harness.main()
