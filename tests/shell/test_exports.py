"""Each export against its real consumer where there is one, and against the functions view."""

import collections
import csv
import io
import json
import re

import harness
import recordings


def line_of(text):
    lines = (harness.ROOT / recordings.CALLS).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


class Exports(recordings.Case):
    def stacks(self, *options):
        lines = self.report("folded", *options).stdout.splitlines()
        return [(tuple(line.rsplit(" ", 1)[0].split(";")), int(line.rsplit(" ", 1)[1]))
                for line in lines]

    def slices(self, *options):
        timeline = json.loads(self.report("perfetto", *options).stdout)
        return [e for e in timeline["traceEvents"] if e["ph"] == "X"], timeline["otherData"]

    def annotate(self, *options):
        (self.dir / "out").write_text(self.report("callgrind").stdout)
        result = self.run_command(self.need("callgrind_annotate"), "--threshold=100", "--auto=no",
                                  *options, self.dir / "out", cwd=harness.ROOT)
        self.assertEqual(result.stderr, "")
        found = re.findall(r"^ *([\d,]+) \( *[\d.]+%\) +\S*:(\S+)", result.stdout, re.M)
        costs = collections.Counter()
        for cost, name in found:
            costs[name] += int(cost.replace(",", ""))
        return costs

    def assert_nested(self, slices):
        ends = []
        for piece in slices:
            while ends and ends[-1] <= piece["ts"]:
                ends.pop()
            ends.append(piece["ts"] + piece["dur"])
            self.assertEqual(ends[-1], min(ends))

    def test_folded(self):
        self.trace_calls()
        own = self.own_costs()
        self.assertCountEqual(self.stacks(), [
            (("work",), own["work"]), (("work", "dive"), own["dive"]),
            (("work", "middle"), own["middle"]), (("work", "middle", "leaf"), own["leaf"])])

    def test_callgrind(self):
        self.trace_calls()
        own = self.own_costs()
        self.assertEqual(self.annotate(), own)
        self.assertEqual(self.annotate("--inclusive=yes"),
                         {**own, "work": sum(own.values()), "middle": own["middle"] + own["leaf"]})
        source = self.run_command("callgrind_annotate", "--auto=yes", "out").stdout
        self.assertRegex(source, r"leaf\(200\);\n.*=> .*:leaf \(15x\)")

    def test_lcov(self):
        self.trace_calls()
        info = self.report("lcov").stdout
        for line in (f"DA:{line_of('hottest')},3000", f"DA:{line_of('unreached')},0",
                     "FNDA:15,leaf", "FNDA:0,never"):
            self.assertIn(line, info.splitlines())
        ways = re.findall(rf"^BRDA:{line_of('depth < 0')},0,[01],(.*)", info, re.M)
        self.assertEqual(sorted(ways), ["0", "1"])
        (self.dir / "info").write_text(info)
        result = self.run_command(self.need("genhtml"), "--branch-coverage", "-o", "html", "info")
        self.assertEqual(result.stderr, "")
        self.assertIn("(4 of 5 functions)", result.stdout)

    def test_lcov_needs_lines(self):
        self.trace(harness.compile_program(recordings.CALLS, "-g0"))
        self.assertIn("-g", self.zenscope("report", "t", "--format", "lcov", status=1).stderr)

    def test_perfetto(self):
        self.trace_calls()
        own = self.own_costs()
        slices, _ = self.slices()
        self.assertEqual(collections.Counter(piece["name"] for piece in slices),
                         {"work": 1, "dive": 3, "middle": 3, "leaf": 15})
        self.assertEqual(slices[0]["dur"], sum(own.values()))
        self.assertEqual(sum(p["dur"] for p in slices if p["name"] == "leaf"), own["leaf"])
        self.assert_nested(slices)

        longest, about = self.slices("--top", "4")
        self.assertEqual([piece["name"] for piece in longest], ["work"] + ["middle"] * 3)
        self.assertIn("4 longest of 22", about["notes"][0])
        chosen, _ = self.slices("--function", "middle", "--callees")
        self.assertEqual({piece["name"] for piece in chosen}, {"middle", "leaf"})

    def test_a_whole_program_adds_up(self):
        self.trace_calls(options=())
        total = self.json("report", "t")["instructions"]
        self.assertEqual(sum(cost for _, cost in self.stacks()), total)
        self.assert_nested(self.slices()[0])
        self.assertIn(f"\ntotals: {total}\n", self.report("callgrind").stdout)
        self.assertEqual(self.annotate()["leaf"], self.own_costs()["leaf"])

    def test_deep_recursion_stays_small(self):
        self.trace_calls(100000)
        self.assertEqual(dict(self.stacks())["work", "dive"], self.own_costs()["dive"])
        self.assertIn("deep", self.slices()[1]["notes"][0])
        for format in "folded", "callgrind", "perfetto", "html":
            data = self.report(format).stdout.split('id="data">')[-1].split("</script>")[0]
            self.assertLess(len(data), 100000, format)

    def test_a_truncated_trace_says_so_in_every_format(self):
        self.trace_calls(options=("--function", "work", "--limit", "1000"))
        for format in "text", "json", "html", "lcov", "callgrind", "perfetto":
            self.assertRegex(self.report(format).stdout, r'\(truncated\)|"truncated": ?true', format)
        for format in "csv", "folded", "lcov", "callgrind", "perfetto":
            view = ["--view", "summary"] if format == "csv" else []
            self.assertIn("incomplete", self.report(format, *view).stderr, format)

    def test_hostile_names_stay_text(self):
        self.trace_hostile()
        for format in "text", "json", "csv", "html", "lcov", "callgrind", "perfetto", "folded":
            views = ["summary", "functions", "annotate", "calls", "lines", "coverage"]
            for options in [["--view", v] for v in views] if format in ("text", "json", "csv") else [[]]:
                result = self.report(format, *options)
                self.assertNotRegex(result.stdout + result.stderr, r"[\0-\x08\x0b-\x1f]", format)
        as_json = recordings.HOSTILE.replace("\udcff", r"\xff")
        self.assertIn(as_json, [piece["name"] for piece in self.slices()[0]])
        rows = csv.DictReader(io.StringIO(self.report("csv", "--view", "functions").stdout))
        self.assertEqual(next(rows)["function"], "'" + as_json.replace("\x1b", r"\x1b"))
        self.assertEqual(sorted(len(stack) for stack, _ in self.stacks()), [1, 2, 2, 3])
        for line in self.report("lcov").stdout.splitlines():
            self.assertRegex(line, r"^(# .*|SF:.*|end_of_record|FN(DA)?:\d+,[^,]+|[A-Z]+:[-\d,]*)$")
        self.assertEqual(self.report("html").stdout.count("</script>"), 2)


if __name__ == "__main__":
    harness.main()
