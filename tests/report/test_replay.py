"""The library's reading of saved traces, held against the command's."""

import collections
import itertools
import random
import re

import harness
from reporting import Case, library_client, line_of, program

INSTRUCTIONS, ENTER, LEAVE, ACCESS, TIME, SYSCALL = (1 << bit for bit in range(6))
PLAIN, TAIL, SIGNAL, SWITCH, UNWIND = map(str, range(5))
VERSION_1 = harness.ROOT / "tests/trace/data/version1.trace"


class Replay(Case):
    def client(self, trace, kinds, **options):
        return self.run_command(library_client("tests/report/programs/play.c"), trace, kinds, **options)

    def play(self, trace, kinds):
        """The fields of the client's lines, by their first word."""
        found = collections.defaultdict(list)
        for line in self.client(trace, kinds).stdout.splitlines():
            word, *fields = line.split("\t")
            found[word].append(fields)
        return found

    def server(self, *options):
        return self.trace(program("server.c", "-O0"), "a", 80, 1, status=1, options=options)

    def test_summary_profile_and_instructions_of_both_versions(self):
        for trace in self.server(), VERSION_1:
            played, summary = self.play(trace, INSTRUCTIONS), self.json("report", trace)
            self.assertEqual(played["summary"][0][:4], [summary["backend"], str(int(summary["truncated"])),
                                                        str(summary["instructions"]), str(summary["threads"])])
            self.assertEqual(played["function"], [[row["function"], row["instructions"]]
                                                  for row in self.view(trace, "functions")])
            self.assertEqual([int(fields[1], 16) for fields in played["insn"]],
                             [int(row["address"], 16) for row in self.view(trace, "insns")])

    def test_stacks_and_lines(self):
        trace = self.server("--function", "main")
        played = self.play(trace, INSTRUCTIONS | ENTER | LEAVE)
        self.assertEqual([int(fields[0]) for fields in played["insn"]], list(range(len(played["insn"]))))
        costs = collections.Counter(fields[3] for fields in played["insn"] if fields[3].count(";") < 2)
        folded = (line.rsplit(" ", 1) for line in self.text("report", trace, "--format", "folded").splitlines())
        self.assertEqual(costs, {stack: int(count) for stack, count in folded if stack.count(";") < 2})
        self.assertIn([str(line_of("server.c", "decides")), "main;check_port"], [f[2:] for f in played["insn"]])
        self.assertEqual((played["enter"].count(["look_up", PLAIN]), played["leave"].count(["look_up", PLAIN])), (8, 8))

    def test_how_frames_are_entered_and_left(self):
        entered, left = set(), set()
        for scenario in "tls":
            played = self.play(self.trace(program("calls.c"), scenario), ENTER | LEAVE)
            entered |= {cause for _, cause in played["enter"]}
            left |= {cause for _, cause in played["leave"]}
        self.assertLessEqual({PLAIN, TAIL, SIGNAL}, entered)
        self.assertLessEqual({PLAIN, UNWIND}, left)

    def test_accesses(self):
        trace = self.server("--memory", "--function", "main")
        dumped = re.findall(r"\b(?:r|w|rw):0x[0-9a-f]+:\d+", self.text("dump", trace))
        self.assertGreater(len(dumped), 100)
        self.assertEqual([fields[0] for fields in self.play(trace, ACCESS)["access"]], dumped)

    def test_times(self):
        played = self.play(self.trace("sleep", "0.05"), TIME | SYSCALL)
        sleep, = (fields for fields in played["syscall"] if "nanosleep" in fields[4])
        self.assertEqual(sleep[:2], ["230", "0"])
        self.assertGreater(int(sleep[3]), 49e6)
        for earlier, later in itertools.pairwise(played["syscall"]):
            self.assertLessEqual(int(earlier[2]) + int(earlier[3]), int(later[2]))

    def test_what_a_trace_lacks_is_an_error(self):
        self.assertIn("--memory", self.client(self.server(), ACCESS, status=1).stderr)
        self.assertIn("has no times", self.client(VERSION_1, TIME, status=1).stderr)
        self.assertIn("no items of the kinds", self.client(VERSION_1, 1 << 20, status=1).stderr)

    def test_damage_is_met_as_report_meets_it(self):
        whole, dice = (self.dir / self.server()).read_bytes(), random.Random(1)
        flipped = (whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1:]
                   for at in [9, 30, *dice.sample(range(len(whole)), 6)])
        statuses = set()
        for data in b"", b"text", whole[:5], whole[:40], whole[:len(whole) // 2], whole[:-1], *flipped:
            (self.dir / "bad").write_bytes(data)
            command = self.zenscope("report", "bad", "--format", "json", status=None)
            library = self.client("bad", ENTER, status=command.returncode)
            statuses.add(command.returncode)
            if command.returncode:
                self.assertEqual(library.stderr, command.stderr)
                continue
            reasons = re.findall("^reason\t(.*)", library.stdout, re.M)
            self.assertEqual(reasons, self.json("report", "bad")["reasons"])
            self.assertTrue(reasons)
        self.assertEqual(statuses, {0, 1})

    def test_the_example(self):
        self.assertLess(len((harness.ROOT / "examples/fetch_breaks.c").read_text().splitlines()), 80)
        trace = self.server("--function", "warm_up")
        output = self.run_command(library_client("examples/fetch_breaks.c"), trace).stdout.splitlines()
        lines = [int(row["address"], 16) // 64 for row in self.view(trace, "insns")]
        self.assertEqual(sum(int(row.split()[1]) for row in output[1:-1]), len(list(itertools.groupby(lines))))
        self.assertEqual(output[-1], "deepest call: miss, at depth 3")


if __name__ == "__main__":
    harness.main()
