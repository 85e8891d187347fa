"""Names of addresses, their histories, the order of threads, and the stack at a position."""

import os
import signal
import subprocess

import harness
from memory import PROGRAMS, Case, line_of, program

SEGV, ABORT = 128 + signal.SIGSEGV, 128 + signal.SIGABRT
ROUNDS = 20000
HANDLERS = str(PROGRAMS / "handlers.c")


def told(row):
    """A row as its thread, action and innermost function."""
    return row["thread"], row["action"], row["stack"].rsplit(";", 1)[-1]


class Stories(Case):
    def story(self, name, *flags, **options):
        return self.record(program("stories.c", *flags), name, **options)


class Names(Stories):
    def names(self, trace):
        return {name: self.rows(trace, address, "--function", "touch")[0]["object"]
                for name, address in self.printed.items()}

    def test_every_kind_of_memory(self):
        names = self.names(self.story("names"))
        for name, pattern in {"thread_stack": r"thread 1 stack-0x\w+", "main_stack": r"thread 0 stack-0x\w+",
                              "thread_local": r"thread 1 local storage-0x8 \(hits\)",
                              "main_local": r"thread 0 local storage-0x8 \(hits\)",
                              "sbrk": self.printed["sbrk"]}.items():
            self.assertRegex(names.pop(name), f"^{pattern}$")
        self.assertEqual(names, {
            "malloc": "by_malloc+0x8", "calloc": "by_malloc+0xc7", "realloc": "by_malloc+0xbb7",
            "reallocarray": "by_malloc+0x257", "aligned_alloc": "by_malloc+0x1ff", "large": "by_malloc+0x10000",
            "strdup": "by_malloc+0x2", "mmap": "by_mmap+0x1000", "global": "input+0x5"})

    def test_a_coroutines_stack_is_not_its_threads(self):
        names = self.names(self.story("neighbours"))
        self.assertRegex(names["coroutine_stack"], r"^neighbours\+0xf\w{3}$")
        self.assertRegex(names["thread_stack"], "^thread 1 stack-")

    def test_a_mapping_is_allocated_and_freed(self):
        trace = self.story("names")
        rows = self.rows(trace, self.printed["mmap"])
        self.assertEqual([(row["action"], row["size"]) for row in rows[-3:]], [("allocate", 8192), ("write", 1), ("free", 8192)])

    def test_new_and_containers_are_named_after_their_users(self):
        for flags in (("-O0",), ("-static",)):
            trace = self.record(program("owners.cc", *flags))
            names = {name: self.rows(trace, address, "--function", "touch")[0]["object"]
                     for name, address in self.printed.items()}
            self.assertEqual(names, {"array": "by_new()+0x63", "aligned": "by_new()+0xc8", "nothrow": "by_new()+0x7",
                                     "vector": "by_containers()+0x1f3"})

    def test_an_unknown_allocator_leaves_plain_addresses(self):
        trace = self.story("names", "-static", "-s")
        self.assertEqual({row["object"] for row in self.rows(trace, self.printed["malloc"])}, {self.printed["malloc"]})

    def test_the_memory_view_ranks_objects(self):
        environment = {**os.environ, "ZENSCOPE_CALIBRATION": str(harness.ROOT / "tests/model/machine.json")}
        objects = self.json("report", self.story("scattered"), "--view", "memory", "--by", "object", env=environment)["objects"]
        table = objects[0]
        self.assertEqual((table["object"], table["kind"], table["blocks"], table["bytes"], table["reads"], table["writes"]),
                         ("make_table", "heap", 1, 1 << 20, ROUNDS, 0))
        self.assertGreater(table["l1_misses"], ROUNDS * 0.9)
        [value] = (row for row in objects if row["object"] == "value")
        self.assertEqual((value["kind"], value["writes"]), ("global", ROUNDS))
        self.assertLess(value["l1_misses"], 10)


class Histories(Stories):
    def test_locks_order_threads(self):
        for name, turns in (("mutexed", 1), ("spinlocked", 8)):
            rows = self.rows(self.story(name), "value")
            self.assertEqual([(*told(row), row["ordered"]) for row in rows],
                             [(1, "write", "set", True), (0, "read", "get", True)] * turns)

    def test_a_race_is_unordered(self):
        trace = self.story("raced")
        result = self.history(trace, "value")
        self.assertIn(False, [row["ordered"] for row in result["history"]])
        self.assertIn("unordered", " ".join(result["notes"]))

    def test_a_program_may_forbid_itself_the_time_stamp_counter(self):
        result = self.history(self.story("without_counter", "-static"), "value")
        self.assertEqual([row["thread"] for row in result["history"]], [1, 0, 2, 0])

    def test_repeats_are_folded_and_none_is_lost(self):
        result = self.history(self.story("repeats"), "value")
        rows = result["history"]
        self.assertLess(len(rows), 8)
        for action, count in (("write", 2 * ROUNDS + 1), ("read", sum(i % 3 for i in range(ROUNDS)))):
            self.assertEqual(sum(row["count"] for row in rows if row["action"] == action), count)
            self.assertEqual(result[action + "s"], count)
        self.assertEqual([row["line"] for row in rows[-3:]], [line_of("stories.c", c) for c in ("get", "set", "last")])
        self.assertEqual([row["position"] for row in rows], sorted(row["position"] for row in rows))

    def test_what_the_kernel_wrote(self):
        for options in ([], ["--backend", "ptrace", "--function", "receive"]):
            trace = self.story("receive", "-static", options=options)
            writes = self.rows(trace, "input")
            self.assertEqual([(row["action"], row["object"], row["size"]) for row in writes[:3]], [
                ("kernel_write", "input+0x10", 4), ("kernel_write", "input+0x0", 2), ("kernel_write", "input+0x18", 3)])
            self.assertRegex(self.rows(trace, "input+35")[0]["stack"], "receive;.*recvmsg")
            self.assertIn("nothing in the trace touched", self.refusal("report", trace, "--address", "input+36"))

    def test_filters_keep_what_their_code_asked_of_the_allocator_and_the_kernel(self):
        trace = self.record(program("dangling.c"), status=SEGV)
        for options in (("--source", "dangling.c"), ("--module", "dangling")):
            self.assertEqual([row["action"] for row in self.rows(trace, "crash", *options)],
                             ["allocate", "write", "free", "allocate", "write", "read"])
        self.assertEqual([row["action"] for row in self.rows(trace, "crash", "--function", "open_session")], ["allocate", "write"])
        trace = self.story("receive")
        self.assertEqual(self.rows(trace, "input", "--source", "stories.c"), self.rows(trace, "input"))
        self.assertIn("that passes the filters", self.refusal("report", trace, "--address", "input", "--function", "main"))

    def test_what_go_inlines_from_its_library_is_at_the_line_that_calls_it(self):
        self.build_go("tests/memory/programs/locked.go", "locked")
        rows = self.rows(self.record("./locked"), "main.lock")
        self.assertEqual([row["line"] for row in rows], [line_of("locked.go", comment) for comment in ("lock", "unlock")])

    def test_an_address_may_be_given_as_objdump_shows_it(self):
        binary = program("stories.c")
        [address] = (line.split()[0] for line in self.run_command(self.need("nm"), binary).stdout.splitlines()
                     if line.endswith(" value"))
        self.assertEqual(self.history(self.record(binary, "mutexed"), "0x" + address)["object"], "value+0x0")

    def test_bad_addresses(self):
        trace = self.story("repeats")
        for address, status, cause in (("untouched", 1, "nothing in the trace touched untouched"), ("valeu", 1, "value"),
                                       ("hits", 1, "thread-local"), ("0x12g", 2, "not an address"), ("crash", 1, "no crash")):
            self.assertIn(cause, self.refusal("report", trace, "--address", address, status=status))
        self.assertIn("needs --address", self.refusal("report", trace, "--view", "history", status=2))

    def test_a_ring_is_said_to_have_lost_the_start(self):
        trace = self.record(program("counters.c"), "same", 500000, options=["--ring", "4K"])
        self.assertIn("began before the ring", " ".join(self.history(trace, "counters")["reasons"]))

    def test_an_attach_is_said_to_have_missed_the_start(self):
        with subprocess.Popen([program("stories.c"), "waits"], stdout=subprocess.PIPE) as waiting:
            try:
                waiting.stdout.readline()
                attach = self.zenscope("trace", "--memory", "--pid", waiting.pid, "--limit", 500, "-o", "t", status=None)
            finally:
                waiting.kill()
        if "ptrace was refused" in attach.stderr:
            self.skipTest("this machine does not allow attaching")
        self.assertIn("began before the tracer attached", " ".join(self.history("t", "value")["reasons"]))


class Crashes(Stories):
    def test_a_use_after_free_whose_block_another_thread_reuses(self):
        for flags, options in ((["-O2"], []), (["-O0"], []), (["-static"], ["--backend", "ptrace"])):
            with self.subTest(flags=flags):
                trace = self.record(program("dangling.c", *flags), options=options, status=SEGV)
                rows = self.view(trace, "history", "--address", "crash")
                own = [row for row in rows if row["action"] in ("allocate", "free") or row["file"].endswith("dangling.c")]
                self.assertEqual([(row["thread"], row["action"], row["object"]) for row in own], [
                    ("0", "allocate", "open_session+0x10"), ("0", "write", "open_session+0x10"),
                    ("1", "free", "open_session+0x10"), ("1", "allocate", "queue_message+0x10"),
                    ("1", "write", "queue_message+0x10"), ("0", "read", "queue_message+0x10")])
                self.assertEqual({row["ordered"] for row in rows}, {"true"})
                self.assertEqual(own[2]["thread_name"], "reaper")
                self.assertIn("reaper;close_session;", own[2]["stack"])
                self.assertEqual(int(own[-1]["line"]), line_of("dangling.c", "stale"))

    def test_the_crash_view_shows_the_last_writer(self):
        trace = self.record(program("dangling.c"), status=SEGV)
        crash = self.json("report", trace, "--view", "crash")
        writer = crash["last_writer"]
        self.assertEqual((writer["thread"], writer["place"], writer["ordered"], writer["contested"]),
                         (1, f"dangling.c:{line_of('dangling.c', 'overwrite')}", True, False))
        self.assertIn("close_session", crash["last_free"]["stack"])
        self.assertRegex(self.text("report", trace), r"Last writer\n(.*\n)*.*reaper;queue_message")

        frames = self.json("report", trace, "--view", "stack", "--at", f"1:{writer['position']}")
        self.assertEqual(frames["stack"], writer["stack"])
        self.assertEqual((frames["frames"][0]["line"], frames["frames"][1]["source"]),
                         (line_of("dangling.c", "overwrite"), "queue_message();"))

    def test_a_fault_is_followed_past_its_handler(self):
        for how, status in (("abort", ABORT), ("again", SEGV)):
            for backend in ("recompile", "ptrace"):
                with self.subTest(how=how, backend=backend):
                    trace = self.record(program("dangling.c", "-static", HANDLERS), how, options=["--backend", backend], status=status)
                    crash = self.json("report", trace, "--view", "crash")
                    fault = crash["handled_fault"] if how == "abort" else crash
                    self.assertEqual((fault["signal_name"], fault["line"]), ("SIGSEGV", line_of("dangling.c", "stale")))
                    self.assertEqual("handled_fault" in crash, how == "abort")
                    self.assertEqual(crash["last_writer"]["place"], f"dangling.c:{line_of('dangling.c', 'overwrite')}")
                    self.assertEqual(self.history(trace, "crash")["last_writer"], crash["last_writer"])

    def test_a_fault_that_the_program_got_over_is_not_blamed(self):
        trace = self.record(program("dangling.c", HANDLERS), "recover", status=ABORT)
        self.assertFalse({"handled_fault", "last_writer"} & set(self.json("report", trace, "--view", "crash")))

    def test_a_go_panic_is_followed_from_the_fault_that_its_runtime_handled(self):
        self.build_go("tests/memory/programs/severed.go", "severed")
        result = self.history(self.record("./severed", status=2), "crash")
        self.assertEqual(result["last_writer"]["place"], f"severed.go:{line_of('severed.go', 'severs')}")
        self.assertIn("no fault killed the program", " ".join(result["notes"]))

    def test_branches_through_bad_pointers(self):
        for name, comment in (("wild_call", "wild"), ("smashed", "overflow")):
            crash = self.json("report", self.story(name, "-fno-stack-protector", status=SEGV), "--view", "crash")
            self.assertEqual(crash["last_writer"]["place"], f"stories.c:{line_of('stories.c', comment)}")

    def test_a_wild_index_and_a_wild_argument_of_printf(self):
        for name, comment in (("wild_index", "set"), ("wild_text", "text")):
            crash = self.json("report", self.story(name, status=SEGV), "--view", "crash")
            self.assertEqual(crash["last_writer"]["place"], f"stories.c:{line_of('stories.c', comment)}")

    def test_a_good_pointer_to_memory_that_has_gone(self):
        crash = self.json("report", self.story("unmapped", status=SEGV), "--view", "crash")
        self.assertRegex(crash["pointee_free"]["stack"], ";unmapped;drop;(__libc_|c)?free$")

    def test_the_end_of_a_thread_frees_nothing_twice(self):
        for flags in (), ("-static",):
            rows = self.rows(self.story("freed_by_thread", *flags), self.printed["block"])
            self.assertEqual([("drop" in row["stack"]) for row in rows if row["action"] == "free"], [True])
            self.assertFalse(any(row["after_free"] for row in rows))

    def test_a_signal_after_the_trace_is_not_placed_at_its_end(self):
        trace = self.trace(program("stories.c"), "unmapped", options=["--stop-at", "drop"], status=SEGV)
        self.assertIn("came after tracing had ended", str(self.json("report", trace, "--view", "crash")["reasons"]))

    def test_a_double_free_shows_the_first(self):
        for name in "freed_twice", "freed_by_key":
            result = self.history(self.story(name, status=ABORT), "crash")
            self.assertEqual(result["pointer"]["origin"], "freed")
            self.assertEqual([row["after_free"] for row in result["history"] if row["action"] == "free"], [False, True])


class Stacks(Case):
    def test_the_stack_at_a_position_is_that_of_the_instruction_there(self):
        trace = self.trace(program("stories.c"), "names", options=["--function", "by_malloc"])
        insns = self.view(trace, "insns")
        for position in [*range(0, len(insns), len(insns) // 12), len(insns) - 1]:
            frames = self.view(trace, "stack", "--at", f"0:{position}")
            self.assertEqual((frames[0]["module"], frames[0]["address"]), (insns[position]["module"], insns[position]["address"]))
            self.assertEqual(frames[-1]["function"], "by_malloc")
        for at, status, cause in ((f"0:{len(insns)}", 1, "has no position"), ("9:0", 1, "no thread 9"), ("7", 2, "THREAD:POSITION")):
            self.assertIn(cause, self.refusal("report", trace, "--view", "stack", "--at", at, status=status))


if __name__ == "__main__":
    harness.main()
