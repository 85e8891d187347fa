"""The sharing view, of traces and of IBS samples."""

import os
import subprocess
import sys

import harness
from memory import Case, line_of, program

sys.path.append(str(harness.ROOT / "tests/survey"))
import recordings  # noqa: E402

ROUNDS = 200


class Traces(Case):
    def sharing(self, layout, *more, rounds=ROUNDS, options=()):
        trace = self.record(program("counters.c", "-static"), layout, rounds, *more, options=options)
        return self.json("report", trace, "--view", "sharing")

    def lines_of(self, result, name):
        return [line for line in result["lines"] if line["object"].startswith(name + "+")]

    def test_false_sharing(self):
        result = self.sharing("adjacent", "turns")
        [line] = self.lines_of(result, "counters")
        self.assertEqual((line["kind"], line["threads"], line["true_handoffs"]), ("false", 2, 0))
        # Every turn but the first takes the line, and the semaphores order all but the first of those.
        self.assertEqual((line["handoffs"], line["ordered_handoffs"]), (2 * ROUNDS - 1, 2 * ROUNDS - 2))
        self.assertEqual({line["object"], line["other_object"]}, {"counters+0x0", "counters+0x8"})
        self.assertEqual({*line["bytes"].split("; ")}, {"1: 0-7", "2: 8-15"})
        for side in ("stack", "other_stack"):
            self.assertTrue(line[side].endswith(";count;bump"), line[side])
        self.assertIn(line["place"], [f"counters.c:{line_of('counters.c', c)}" for c in ("load", "store")])
        sharers = [s for s in result["sharers"] if s["line_address"] == line["address"]]
        self.assertEqual([(s["reads"], s["writes"]) for s in sharers], [(ROUNDS, ROUNDS)] * 2)
        self.assertIn("this run's timing", " ".join(result["notes"]))

    def test_one_core_gives_the_same_result(self):
        trace = self.record(program("counters.c", "-static"), "adjacent", 100 * ROUNDS)
        report = [harness.ZENSCOPE, "report", trace, "--view", "sharing", "--format", "json"]
        result = self.run_command(*report).stdout
        self.assertIn("counters+0x", result)
        self.assertEqual(self.run_command("taskset", "-c", min(os.sched_getaffinity(0)), *report).stdout, result)

    def test_true_sharing(self):
        [line] = self.lines_of(self.sharing("same", "turns"), "counters")
        self.assertEqual((line["kind"], line["handoffs"], line["true_handoffs"]), ("true", *[2 * ROUNDS - 1] * 2))

    def test_no_sharing(self):
        self.assertEqual(self.lines_of(self.sharing("padded", "turns"), "counters"), [])

    def test_the_kind_does_not_depend_on_timing(self):
        for layout, kind in (("adjacent", "false"), ("same", "true")):
            [line] = self.lines_of(self.sharing(layout, rounds=20000), "counters")
            self.assertEqual(line["kind"], kind)

    def test_a_third_thread_between_two_does_not_hide_them(self):
        result = self.sharing("adjacent", "apart", rounds=20000)
        line = result["lines"][0]
        self.assertEqual((line["object"][:9], line["kind"], line["possible_handoffs"]), ("counters+", "false", 40000))
        self.assertIn("only if its threads can run at the same time", " ".join(result["notes"]))

    def test_a_heap_block_is_named_by_its_allocation(self):
        result = self.sharing("heap", "turns")
        [line] = self.lines_of(result, "make_tallies")
        self.assertEqual(line["kind"], "false")
        self.assertRegex(line["allocated_by"], ";main;make_tallies;(__)?posix_memalign$")
        self.assertIn(f"counters.c:{line_of('counters.c', 'tallies')}", {s["allocated_at"] for s in result["sharers"]})

    def test_the_stepper_gives_the_same(self):
        [line] = self.lines_of(self.sharing("heap", "turns", rounds=10, options=["--backend", "ptrace"]), "make_tallies")
        self.assertEqual((line["kind"], line["handoffs"]), ("false", 19))

    def test_filters_and_formats(self):
        trace = self.record(program("counters.c", "-static"), "adjacent", ROUNDS, "turns")
        [row] = self.view(trace, "sharing", "--function", "bump")
        self.assertEqual((row["kind"], row["handoffs"], row["threads"]), ("false", str(2 * ROUNDS - 1), "2"))
        [row] = self.view(trace, "sharing", "--function", "count", "--callees", "--thread", 2, "--source", "counters.c", "--top", 1)
        self.assertEqual(row["handoffs"], str(ROUNDS))
        self.assertRegex(self.text("report", trace, "--view", "sharing", "--function", "bump"),
                         r"false sharing\n.*\n.* 200 +(0-7|8-15) +200 +\1 +counters\+")

    def test_source_keeps_the_lines_that_those_files_took(self):
        trace = self.record(program("counters.c"), "adjacent", ROUNDS, "turns")
        self.assertTrue(any(row["object"].startswith("turns") for row in self.view(trace, "sharing")))
        rows = self.view(trace, "sharing", "--source", "counters.c")
        self.assertEqual((rows[0]["object"].partition("+")[0], rows[0]["handoffs"]), ("counters", str(2 * ROUNDS - 1)))
        self.assertEqual({row["place"].partition(":")[0] for row in rows}, {"counters.c"})

    def test_a_trace_without_addresses_is_refused(self):
        trace = self.trace(program("counters.c", "-static"), "same", 1)
        for options in (["--view", "sharing"], ["--address", "counters"], ["--view", "memory", "--by", "object"]):
            self.assertIn("trace --memory", self.refusal("report", trace, *options))


LOAD, STORE, MISS, LINEAR, L2_MISS = (1 << n for n in (0, 1, 7, 17, 20))
EIGHT_BYTES = 4 << 22
OTHER_CCX, DRAM, OWNED = 2, 3, 1 << 5


class Surveys(Case):
    def sharing(self, accesses, cpu="zen4"):
        """Each access is a thread, an offset into `counters`, the kind of op and its DataSrc."""
        binary = program("counters.c", "-no-pie")
        listing = subprocess.run([self.need("nm"), binary], capture_output=True, text=True, check=True).stdout
        symbols = {words[2]: int(words[0], 16) for words in map(str.split, listing.splitlines()) if len(words) == 3}
        recording = recordings.Recording(cpu).ibs()
        recording.mmap(binary, 0x400000)
        for thread, offset, op, source in accesses * 10:
            recording.op(symbols["bump"], tid=recordings.PID + thread, data2=source, linear=symbols["counters"] + offset,
                         data3=op | LINEAR | EIGHT_BYTES | (MISS | L2_MISS if source else 0))
        (self.dir / "perf.data").write_bytes(recording.file())
        result = self.json("report", "perf.data", "--view", "sharing")
        self.assertEqual(result["evidence"], "sampled")
        return result["lines"]

    def both(self, gap, source=OTHER_CCX):
        return [(thread, thread * gap, op, source * (op == LOAD)) for thread in (0, 1) for op in (LOAD, STORE)]

    def test_false_true_and_no_sharing(self):
        [line] = self.sharing(self.both(8))
        self.assertEqual((line["kind"], line["handoffs"], line["threads"], line["stack"]), ("false", 20, 2, "bump"))
        self.assertEqual((line["object"], line["other_object"], line["bytes"]), ("counters+0x0", "counters+0x8", "0: 0-7; 1: 8-15"))
        self.assertEqual([line["kind"] for line in self.sharing(self.both(0))], ["true"])
        self.assertEqual(self.sharing(self.both(64)), [])

    def test_only_another_cache_is_a_hand_over(self):
        self.assertEqual(self.sharing(self.both(8, DRAM)), [])
        self.assertEqual(self.sharing([(thread, 0, LOAD, OTHER_CCX | OWNED) for thread in (0, 1)]), [])

    def test_zen_3_cannot_tell_modified_lines_and_goes_by_the_stores(self):
        self.assertEqual([line["handoffs"] for line in self.sharing(self.both(8), "milan")], [20])

    def test_samples_without_a_source_are_refused(self):
        recording = recordings.Recording().event()
        recording.sample(0x1000)
        (self.dir / "perf.data").write_bytes(recording.file())
        self.assertIn("IBS", self.refusal("report", "perf.data", "--view", "sharing"))


if __name__ == "__main__":
    harness.main()
