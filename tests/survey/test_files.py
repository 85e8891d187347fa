"""Reading perf.data: layouts, order, tasks, names, filters and damage."""

import re
import shutil
import struct
import subprocess

import harness
import recordings
import surveys
from recordings import CONTEXT_KERNEL, CONTEXT_USER, KERNEL, PID, Recording

BASE = 0x55550000


def simple(count=50, **options):
    recording = Recording(**options).event()
    recording.mmap("/no/such/program", BASE)
    for i in range(count):
        recording.sample(BASE + i)
    return recording


class Layouts(surveys.Case):
    def test_every_layout_gives_the_same_report(self):
        def report(data, piped):
            arguments = ("report", "-" if piped else self.write(data), "--view", "edges", "--format", "csv")
            return self.zenscope(*arguments, input=data if piped else b"", errors=None).stdout

        recording = recordings.varied()
        expected = report(recording.file(), False)
        self.assertGreater(expected.count(b"\n"), 10)
        for layout in (recording.file, recording.pipe):
            for compression in (None, 1, 2):
                self.assertEqual(report(layout(compression), compression == 1), expected)

    def test_older_and_newer_attrs(self):
        for size in (64, 80, 136, 200):
            for data in (simple(attr_size=size).file(), simple(attr_size=size).pipe()):
                self.assertEqual(self.shares(self.write(data), key="module"), {"program": 50})

    def test_a_sample_waits_for_an_earlier_mapping_in_the_next_round(self):
        recording = Recording().event()
        recording.sample(BASE, time=20)
        recording.round()
        recording.mmap("/no/such/late", BASE, time=30)
        recording.mmap("/no/such/early", BASE, time=10)
        self.assertEqual(self.shares(self.write(recording.file()), key="module"), {"early": 1})

    def test_forks_copy_mappings_and_execs_drop_them(self):
        recording = simple(0)
        recording.fork(7, 7)
        recording.fork(PID, 8)
        recording.mmap("/no/such/patch", BASE + 0x1000, 0x1000)
        recording.sample(BASE + 0x1000, pid=7)
        recording.sample(BASE + 0x1000, tid=8)
        recording.sample(BASE + 0x2000)
        recording.comm("next", pid=7, is_exec=True)
        recording.sample(BASE, pid=7)
        path = self.write(recording.file())
        self.assertEqual(self.shares(path, key="module"), {"program": 2, "patch": 1, "[unknown]": 1})

    def test_loss_is_not_counted_twice(self):
        recording = Recording().event(read_format=1 << 4)
        recording.sample(1)
        recording.lost(5)
        recording.side(13, recordings.words(7), time=0)
        recording.side(13, recordings.words(1))
        recording.side(5, recordings.words(0, 100, 100))
        summary = self.json("report", self.write(recording.file()))
        self.assertEqual((summary["lost"], summary["throttled"]), (8, 1))

    def test_dump_has_every_record(self):
        recording = recordings.varied()
        recording.records.append(recordings.record(999, bytes(8)))
        records = self.json("dump", self.write(recording.file()))["records"]
        self.assertEqual(len(records), len(recording.records))
        times = [record["time"] for record in records if record["time"]]
        self.assertEqual(times, sorted(times))


class Damage(surveys.Case):
    def refusal(self, data):
        return self.zenscope("report", self.write(data), status=1, timeout=10).stderr

    def test_a_cut_gives_what_is_intact(self):
        recording = simple()
        for data in (recording.file(), recording.pipe()):
            summary = self.json("report", self.write(data[:data.index(recording.records[31]) + 13]))
            self.assertEqual((summary["samples"], summary["truncated"]), (30, True))
        data = recording.file()
        for cut in (data[:-1], data[:48] + bytes(8) + data[56:data.index(recording.records[-1]) + 40]):
            summary = self.json("report", self.write(cut))
            self.assertEqual((summary["samples"], summary["truncated"]), (50, True))
        self.write(data, "whole")
        self.zenscope("diff", "whole", "perf.data", "--fail-over", "50", status=3)

    def test_no_cut_passes_for_whole(self):
        data = recordings.varied().file(2)
        for size in range(1, len(data), 37):
            said = self.zenscope("report", self.write(data[:size]), "--format", "json", status=None)
            self.assertRegex(f"{said.returncode} {said.stdout}{said.stderr}", r'(?s)^0 .*"truncated": true|^1 .*(byte|start)')

    def test_bad_sizes_and_offsets_name_their_position(self):
        recording = simple()
        data = recording.file()
        sample, table = data.index(recording.records[9]), data.index(recording.records[-1]) + 40
        text = struct.unpack_from("<Q", data, table)[0]
        for at, form, value, position in [
                (8, "<Q", 3 * 10**9, 8), (16, "<Q", 0, 16), (16, "<Q", 3 * 10**9, 16), (24, "<Q", 2**63, 24),
                (32, "<Q", 128 * 10**7, 24), (32, "<Q", 100, 32), (40, "<Q", 2**64 - 1, 40), (48, "<Q", 2**64 - 8, 48),
                (48, "<Q", 3 * 10**9, None), (232, "<Q", 3 * 10**9, 224), (sample + 6, "<H", 0, sample), (sample + 6, "<H", 16, None),
                (sample + 6, "<H", 60000, sample), (table + 8, "<Q", 3 * 10**9, table),
                (table + 8, "<Q", 10**6, table), (table + 32, "<Q", 3 * 10**9, table + 32),
                (text, "<I", 3 * 10**9, text)]:
            with self.subTest(at=at, value=value):
                damaged = bytearray(data)
                struct.pack_into(form, damaged, at, value)
                self.assertRegex(self.refusal(damaged), rf"perf.data: .*byte {position or '[0-9]+'}\b")

    def test_a_chain_longer_than_its_record(self):
        recording = Recording().event(fields=recordings.CALLCHAIN)
        recording.sample(1)
        recording.records[0] = recording.records[0][:-8] + recordings.words(2**61)
        self.assertIn("byte 240: the fields of a SAMPLE", self.refusal(recording.file()))

    def test_damaged_and_boundless_compression(self):
        recording = simple(0)
        recording.records.append(recordings.record(81, bytes(range(64))))
        self.assertIn("cannot unpack the record at byte", self.refusal(recording.file()))
        # A frame's header, then blocks that each repeat the byte 8, which makes valid records.
        block = (128 << 10 << 3 | 2).to_bytes(3, "little") + b"\x08"
        recording.records[-1] = recordings.record(81, b"\x28\xb5\x2f\xfd\x00\x58" + block * 16000)
        self.assertIn("times their size", self.refusal(recording.file()))

    def test_no_samples_and_foreign_files_are_refused_by_name(self):
        self.assertIn("no samples", self.refusal(simple(0).file()))
        self.assertIn("big-endian", self.refusal(b"2ELIFREP" + bytes(200)))

    def test_views_that_need_a_trace_or_more_in_the_samples(self):
        path = self.write(simple().file())
        for options, cause in [(("--view", "coverage"), "needs a trace"), (("--format", "lcov"), "needs a trace"),
                               (("--view", "edges"), "no branches"), (("--view", "memory"), "no memory accesses"),
                               (("--thread", "5"), "no thread 5"), (("--event", "x"), "some of cpu-clock")]:
            self.assertIn(cause, self.zenscope("report", path, *options, status=1).stderr)


class Names(surveys.Case):
    def setUp(self):
        super().setUp()
        self.program = self.dir / "busy"
        shutil.copy(surveys.busy(), self.program)
        symbols = subprocess.check_output(["nm", self.program], text=True)
        self.at = {name: BASE + int(address, 16) for address, name in re.findall(r"(\w+) T (\w+)", symbols)}
        notes = subprocess.check_output(["readelf", "-n", self.program], text=True)
        self.recording = Recording().event(fields=recordings.CALLCHAIN | recordings.PERIOD)
        self.recording.build_ids[self.program] = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
        self.recording.mmap(self.program, BASE)

    def add(self, count, *stack, **options):
        """The stack is innermost first. Each caller returns to just after its first byte."""
        chain = [self.at[name] + (depth > 0) for depth, name in enumerate(stack)]
        for _ in range(count):
            self.recording.sample(chain[0], chain=(CONTEXT_USER, *chain), **options)

    def profile(self):
        self.add(5, "in_main", "outer", "main")
        self.add(2, "outer", "main", period=100000)
        self.add(1, "in_thread", tid=9)
        return self.write(self.recording.file())

    def test_stacks_and_filters(self):
        path = self.profile()
        folded = self.zenscope("report", path, "--format", "folded").stdout
        self.assertEqual(sorted(folded.splitlines()), ["in_thread 1", "main;outer 2", "main;outer;in_main 5"])
        self.assertEqual(self.shares(path, "--function", "outer"), {"outer": 2})
        self.assertEqual(self.shares(path, "--function", "outer", "--callees"), {"outer": 2, "in_main": 5})
        self.assertEqual(self.shares(path, "--thread", "1"), {"in_thread": 1})
        self.assertEqual(self.shares(path, "--top", "1", "--module", "busy"), {"in_main": 5})
        self.assertEqual(self.json("report", path, "--function", "in_*")["samples"], 6)
        self.assertEqual(len(self.json("dump", path, "--function", "outer")["records"]), 2)
        rows = self.csv("report", path, "--inclusive")
        self.assertEqual({row["function"]: row["inclusive"] for row in rows}["outer"], "7")
        self.assertIn("in_main", self.zenscope("report", path, "--format", "html").stdout)
        said = self.zenscope("report", path, "--function", "in_child", status=1).stderr
        self.assertIn("'in_child' has no samples, though it may have run", said)

    def test_periods_that_vary(self):
        path = self.profile()
        self.assertIn("--by-period", self.notes("report", path))
        first = self.csv("report", path, "--view", "functions", "--by-period")[0]
        self.assertEqual((first["function"], first["period"]), ("outer", "200000"))

    def test_merging_and_comparing(self):
        (self.dir / self.profile()).rename(self.dir / "before")
        self.add(4, "in_main")
        self.write(self.recording.file(), "after")
        self.assertEqual(self.shares("before", "after")["in_main"], 14)
        change = self.json("diff", "before", "after")
        self.assertEqual((change["before"], change["after"], change["percent"]), (8, 12, 50))
        other = Recording().event("page-faults", config=2)
        other.sample(1)
        self.write(other.file(), "other")
        for command in ("report", "diff"):
            self.assertIn("page-faults", self.zenscope(command, "before", "other", status=1).stderr)

    def test_several_events_are_named_and_can_be_picked(self):
        self.recording.event("page-faults:u", config=2)
        self.add(3, "main", event=1)
        path = self.profile()
        self.assertIn("cpu-clock, page-faults:u", self.notes("report", path, "--view", "functions"))
        self.assertEqual(self.shares(path, "--event", "page-faults"), {"main": 3})

    def test_a_changed_binary_is_reported_and_symfs_finds_the_right_one(self):
        path = self.profile()
        copy = self.dir / "root" / self.program.relative_to("/")
        copy.parent.mkdir(parents=True)
        self.program.rename(copy)
        shutil.copy("/bin/sh", self.program)
        self.assertEqual(self.shares(path), {"[unknown]": 8})
        self.assertRegex(self.notes("report", path), "busy.*build id")
        self.assertEqual(self.shares(path, "--symfs", "root")["in_main"], 5)

    def test_kernel_and_jit_names_from_another_machine(self):
        kernel = 0xFFFFFFFF9A000000
        self.recording.kernel(kernel)
        self.recording.mmap("//anon", 0x7000, 0x1000)
        self.recording.comm("node")
        self.recording.sample(kernel + 0x120, misc=KERNEL, chain=(CONTEXT_KERNEL, kernel + 0x120, kernel + 0x100, CONTEXT_USER, 0x7010))
        path = self.write(self.recording.file())
        notes = self.notes("report", path, "--view", "calls")
        self.assertIn("not the one running here", notes)
        self.assertIn("run node with --perf-basic-prof", notes)
        for folder in ("proc", "tmp"):
            (self.dir / folder).mkdir()
        self.write(b"ffffffff81000000 T _text\nffffffff81000080 T caller\nffffffff81000100 t __leaf\n"
                   b"ffffffff81000100 T leaf\nffffffff81000200 D data\n", "proc/kallsyms")
        self.write(b"\xef\xbb\xbf7000 20 stale\r\nnonsense\r\n0x7000 0x20 JS:*hot a.js:1\r\n", f"tmp/perf-{PID}.map")
        self.assertEqual(self.zenscope("report", path, "--format", "folded", "--symfs", ".").stdout, "JS:hot a.js:1;caller;leaf 1\n")

    def test_names_stay_text(self):
        self.recording.mmap("/no/such/\x1b[31m\n\udcff", 0x1000)
        self.recording.comm("\x1b]0;title\x07")
        self.recording.sample(0x1000)
        path = self.write(self.recording.file())
        for command in ("report", "dump"):
            for style in ("text", "json", "csv"):
                said = self.zenscope(command, path, "--format", style)
                self.assertNotRegex(said.stdout + said.stderr, "[\x1b\x07\udcff]")


if __name__ == "__main__":
    harness.main()
