"""Finding the one slow request of a server, and what it waited for."""

import json
import os

import harness
from timing import MS, Case, program

REQUESTS, SLOW_MS = 3000, 60
SCOPE = ("--function", "handle")


class UnderWay(Case):
    def test_waits_that_began_before_the_trace(self):
        for backend in "recompile", "ptrace":
            self.trace(program("deadlock"), options=("--start-at", "compute", "--backend", backend))
            for function, lock in ("left_first", "right"), ("right_first", "left"):
                for options in (), ("--function", function):
                    self.assertEqual([row["lock"] for row in self.waits("futex", function, *options)], [lock])

    def test_no_other_thread_is_charged_for_them(self):
        self.trace(program("deadlock"), options=("--start-at", "compute"))
        total = lambda *more: sum(row["wall_ns"] for row in self.rows("functions", "--wall", *more))
        self.assertAlmostEqual(total() / total("--thread", 0), 1, places=2)
        self.assertIn("under way when tracing began", str(self.json("report", "t", "--view", "calls", "--wall")["notes"]))


class Server(Case):
    def serve(self, how, *options, requests=REQUESTS):
        """Returns the slow request's number, and its time by the program's own clock."""
        return map(int, self.trace(program("server"), how, requests, SLOW_MS, options=options).split())

    def check_slowest(self, how, cause, activities):
        for tracing, reporting in ((SCOPE, ()), ((), SCOPE)):
            with self.subTest(tracing=tracing):
                number, took = self.serve(how, *tracing)
                rows = self.rows("slowest", *reporting)
                self.assertEqual(sorted(row["call"] for row in rows), list(range(REQUESTS)))
                self.assertEqual([row["own_ns"] for row in rows],
                                 sorted((row["wall_ns"] - row["tracer_ns"] for row in rows), reverse=True))
                for row in rows:
                    self.assertEqual(row["wall_ns"], sum(row[f"{part}_ns"] for part in (
                        "syscall", "tracer", "computing", "preempted", "suspended")))
                # A loaded machine may take the CPU from any call for longer.
                first = max(rows, key=lambda row: row["own_ns"] - row["preempted_ns"])
                self.assertEqual(first["call"], number)
                self.assertIn(first["activity"], activities)
                self.assertRegex(first["cause"], cause)
                outside = self.json("report", "t", "--view", "waits", *reporting)
                self.assertLess(first["wall_ns"], took * 1.05)
                if first["wall_ns"] < took * 0.95:
                    self.assertGreater(outside["tracer_ns"] + outside["preempted_ns"], took - first["wall_ns"])
                starts = [row["start_ns"] for row in sorted(rows, key=lambda row: row["call"])]
                self.assertEqual(starts, sorted(starts))

    def test_a_held_lock(self):
        self.check_slowest("lock", r"^handle;look_up;\w*pthread_mutex_lock", ["futex"])

    def test_a_sleep(self):
        self.check_slowest("sleep", r"^handle;nap;.*nanosleep$", ["clock_nanosleep"])

    def test_more_work(self):
        self.check_slowest("work", r"^handle;rebuild_index;mix$", ["computing", "preempted"])

    def test_filters_keep_the_cause_in_their_code(self):
        number, _ = self.serve("lock", *SCOPE)
        for options in (("--source", "server.c"), ("--module", "server")):
            [row] = self.rows("slowest", "--call", number, *options)
            self.assertEqual((row["cause"], row["activity"]), ("handle;look_up", "futex"))
            self.assertEqual(self.waits("futex", "look_up", *options)[0]["lock"], "table_lock")

    def test_the_modelled_views_take_one_call(self):
        machine = {**os.environ, "ZENSCOPE_CALIBRATION": str(harness.ROOT / "tests/model/machine.json")}
        for recorded, reported in ((SCOPE, ()), ((), SCOPE)):
            slow, _ = self.serve("work", "--memory", *recorded, requests=30)
            for call in (slow, slow + 1):
                with self.subTest(recorded=recorded, call=call):
                    exact = self.json("report", "t", *reported, "--call", call)
                    for view, key in (("branches", "branches"), ("memory", "reads")):
                        asked = ("report", "t", *reported, "--call", call, "--view", view)
                        self.assertEqual(self.json(*asked, env=machine)["instructions"], exact["instructions"])
                        counted = sum(int(row[key]) for row in self.csv(*asked, env=machine))
                        self.assertIn(counted, range(view == "branches", exact["instructions"]))

    def test_translating_a_call_does_not_make_it_slow(self):
        self.serve("sleep", *SCOPE, requests=30)
        first = self.rows("slowest", "--call", 0)[0]
        self.assertGreater(first["tracer_ns"], first["computing_ns"])

    def test_percentiles(self):
        self.serve("sleep", *SCOPE, requests=200)
        result = self.json("report", "t", "--view", "slowest")
        lengths = sorted(row["own_ns"] for row in result["slowest"])
        self.assertEqual([result[key] for key in ("calls", "median_ns", "p90_ns", "p99_ns", "max_ns")],
                         [200, lengths[99], lengths[179], lengths[197], lengths[199]])

    def test_a_lock_shows_who_held_it(self):
        number, took = self.serve("lock")
        for options in ((), SCOPE, (*SCOPE, "--call", number), ("--thread", 0)):
            wait = self.waits("futex", "look_up", *options)[0]
            self.assertEqual((wait["lock"], wait["count"], wait["woken_by_thread"]), ("table_lock", 1, 1))
            self.assertIn("maintain;compact_table;", wait["woken_by"])
            self.assertLess(wait["wall_ns"], took)
        self.assertGreaterEqual(self.waits("clock_nanosleep", "compact_table")[0]["wall_ns"], SLOW_MS * MS)
        self.assertEqual(self.waits("read", "main")[0]["count"], REQUESTS)
        self.assertEqual(self.waits("read", "main", *SCOPE), [])

    def test_a_waker_outside_the_function_has_a_thread_and_a_note(self):
        self.serve("lock", *SCOPE)
        result = self.json("report", "t", "--view", "waits")
        self.assertEqual([result["waits"][0][key] for key in ("woken_by", "woken_by_thread")], ["", 1])
        self.assertIn("outside handle", " ".join(result["notes"]))

    def test_call_filters_every_view(self):
        for tracing, reporting in ((SCOPE, ()), ((), SCOPE)):
            number, _ = self.serve("sleep", *tracing, requests=30)
            for call in (number, number + 1):
                chosen = (*reporting, "--call", call)
                [row] = self.rows("slowest", *chosen)
                functions = {r["function"]: r["instructions"] for r in self.rows("functions", *chosen)}
                self.assertEqual(("nap" in functions, "mix" in functions), (call == number, True))
                self.assertEqual(sum(functions.values()), row["instructions"])
                self.assertEqual(len(self.rows("insns", *chosen)), row["instructions"])
                summary = self.json("report", "t", *chosen)
                self.assertEqual((summary["calls"], summary["instructions"]), (1, row["instructions"]))
                folded = self.zenscope("report", "t", *chosen, "--wall", "--format", "folded").stdout
                weight = sum(int(line.split()[-1]) for line in folded.splitlines())
                self.assertAlmostEqual(weight, row["own_ns"], delta=row["own_ns"] / 100 + 2000)

    def test_wall_weighs_by_time(self):
        self.serve("sleep")
        self.assertEqual(self.rows("functions")[0]["function"], "mix")
        rows = {row["function"]: row for row in self.rows("functions", "--wall", "--inclusive")}
        self.assertGreaterEqual(rows["nap"]["inclusive"], SLOW_MS * MS)
        self.assertGreaterEqual(next(r for name, r in rows.items() if "clock_nanosleep" in name)["wall_ns"],
                                SLOW_MS * MS)
        split = self.json("report", "t", "--view", "waits")
        total = split["computing_ns"] + split["syscall_ns"] + split["preempted_ns"]
        self.assertAlmostEqual(sum(row["wall_ns"] for row in rows.values()), total, delta=total / 20)

    def test_perfetto_lines_threads_up(self):
        self.serve("lock", requests=30)
        events = json.loads(self.zenscope("report", "t", "--wall", "--format", "perfetto").stdout)["traceEvents"]
        slices = [event for event in events if event["ph"] == "X"]

        def around(end):
            return [s["name"] for s in slices if s["tid"] == end["tid"] and s["ts"] <= end["ts"] <= s["ts"] + s["dur"]]

        ends = {(event["id"], event["ph"]): event for event in events if event["ph"] in "sf"}
        [(sent, received)] = [(end, ends[number, "f"]) for (number, phase), end in ends.items()
                              if phase == "s" and "look_up" in around(ends[number, "f"])]
        self.assertLess(sent["ts"], received["ts"])
        self.assertIn("compact_table", around(sent))
        self.assertEqual((around(sent)[-1], around(received)[-1]), ("futex", "futex"))
        [nap] = [s for s in slices if s["name"] == "nap"]
        self.assertGreaterEqual(nap["dur"], SLOW_MS * 1000)
        open_until = {}
        for one in slices:
            start, stack = round(one["ts"] * 1000), open_until.setdefault(one["tid"], [])
            while stack and stack[-1] <= start:
                stack.pop()
            stack.append(start + round(one["dur"] * 1000))
            self.assertEqual(stack, sorted(stack, reverse=True))

    def test_bad_input(self):
        self.serve("sleep", requests=3)
        old = harness.ROOT / "tests/trace/data/version1.trace"
        for arguments, says in [
                (("t", "--view", "slowest"), "--function"),
                (("t", "--view", "slowest", "--function", "handel"), "handle"),
                (("t", "--view", "waits", "--function", "handel"), "handle"),
                (("t", *SCOPE, "--call", 3), "it has 3"),
                (("t", *SCOPE, "--call", 0, "--last", 5), "--last"),
                (("t", "--wall", "--view", "blocks"), "--wall"),
                (("t", "t", "--view", "waits"), "one trace"),
                *(((old, "--function", "fill", *needs), "version 1") for needs in (
                    ("--view", "slowest"), ("--view", "waits"), ("--wall",), ("--call", 0)))]:
            with self.subTest(arguments=arguments):
                result = self.zenscope("report", *arguments, status=None)
                self.assertIn(result.returncode, (1, 2))
                self.assertIn(says, result.stderr)
                self.assertEqual(result.stdout, "")


class Goroutines(Case):
    def test_a_chosen_call_is_whole_across_its_suspensions(self):
        self.build_go("tests/time/programs/overlap.go", "overlap")
        scope = ("--function", "main.handle")
        for tracing, reporting in ((scope, ()), ((), scope)):
            self.trace("./overlap", options=tracing)
            self.assertIn("suspended", " ".join(self.json("report", "t", "--view", "waits", *reporting)["notes"]))
            self.assertIn("suspended is left out", self.zenscope("report", "t", "--view", "calls", "--wall", *reporting).stdout)
            calls = self.rows("slowest", *reporting)
            self.assertEqual(len(calls), 6)
            for call in calls:
                with self.subTest(tracing=tracing, call=call["call"]):
                    chosen = (*reporting, "--call", call["call"])
                    tree = self.rows("calls", *chosen)
                    roots = [(row["function"], row["calls"], row["inclusive"]) for row in tree if row["depth"] == 0]
                    self.assertEqual(roots, [("main.handle", 1, call["instructions"])])
                    self.assertFalse([row for row in tree if row["unwound"] and row["function"].startswith("main.")])
                    timed = self.rows("calls", *chosen, "--wall")
                    self.assertAlmostEqual(timed[0]["inclusive"], call["own_ns"], delta=call["own_ns"] / 20)
                    flat = sum(row["wall_ns"] for row in self.rows("functions", *chosen, "--wall"))
                    self.assertAlmostEqual(flat, timed[0]["inclusive"], delta=10)
                    [sleep] = (row for row in timed if row["function"] == "time.Sleep")
                    self.assertGreater(sleep["inclusive"] + call["tracer_ns"], 19 * MS)


if __name__ == "__main__":
    harness.main()
