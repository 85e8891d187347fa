"""diff --view calls: where two runs part, and where they rejoin."""

import collections
import os
import random
import sys

import harness
from reporting import Case, line_of, program

SERVER = "server.c"
SEEDS = int(os.environ.get("ZS_SEEDS", 6))


class PartingCase(Case):
    def diff(self, *arguments):
        return self.json("diff", *arguments, "--view", "calls")


def own(stack):
    frames = stack.split(";")
    return ";".join(frames[frames.index("main"):])


class Server(PartingCase):
    def run_server(self, name="a", port=4000, seed=1, flags=("-O0",), **more):
        return self.trace(program(SERVER, *flags), name, port, seed, status=int(port < 1024), **more)

    def test_each_place_with_its_stack_and_its_rejoining(self):
        report = self.diff(self.run_server(), self.run_server(port=80))
        first, second = report["divergences"]
        self.assertEqual((own(first["stack"]), first["line"]), ("main;check_port", line_of(SERVER, "decides")))
        self.assertEqual((first["before_calls"], first["after_calls"]), (None, "complain"))
        self.assertEqual(first["rejoin"], f"check_port at server.c:{line_of(SERVER, 'rejoins')}")
        self.assertEqual((own(second["stack"]), second["line"]), ("main", line_of(SERVER, "gives up")))
        self.assertEqual((report["only_before"], report["only_after"]), (["serve"], ["complain"]))
        self.assertEqual(sum(row["after_instructions"] - row["before_instructions"] for row in (first, second)),
                         self.json("diff", "0.trace", "1.trace", "--module", "server")["change"])
        self.assertRegex(self.text("diff", "0.trace", "1.trace", "--view", "calls"),
                         r"if \(is_low\)(.*\n)+.*calls complain(.*\n)+Ran only after\n +complain")
        self.assertEqual(len(self.csv("diff", "0.trace", "1.trace", "--view", "calls")), 2)

    def test_it_looks_past_string_routines_allocators_and_the_loader(self):
        for flags in ("-O2",), ("-O2", "-D_FORTIFY_SOURCE=2"), ("-O2", "-static"):
            report = self.diff(*(self.run_server(name, flags=flags) for name in ("a", "b" * 5000)))
            self.assertNotEqual(report["before"], report["after"])
            self.assertEqual((report["divergences"], report["only_before"], report["only_after"]), ([], [], []), flags)

    def test_noise_is_dropped_only_where_it_was_seen(self):
        good, again, bad = self.run_server(seed=5), self.run_server(seed=6), self.run_server(port=8080, seed=9)
        stacks = lambda *more: [own(row["stack"]) for row in self.diff(good, bad, *more)["divergences"]]
        self.assertEqual(stacks(), ["main;warm_up;look_up", "main;serve;look_up"])
        self.assertEqual(stacks("--noise", again), ["main;serve;look_up"])

    def test_noise_in_functions_and_the_good_run_on_either_side(self):
        good, again, bad = self.run_server(seed=255), self.run_server(seed=0), self.run_server(port=80, seed=3)
        self.assertEqual(self.diff(good, bad)["only_after"], ["miss", "complain"])
        self.assertEqual(self.diff(good, bad, "--noise", again)["only_after"], ["complain"])
        turned = self.diff(bad, good, "--noise", again)
        self.assertEqual((turned["noise_like"], turned["only_before"], turned["only_after"]),
                         ("after", ["complain"], ["serve"]))
        self.assertEqual([own(row["stack"]) for row in turned["divergences"]], ["main;check_port", "main"])

    def test_filters(self):
        traces = self.run_server(seed=1), self.run_server(port=80, seed=3)
        report = self.diff(*traces, "--function", "warm_up")
        self.assertEqual([row["stack"] for row in report["divergences"]], ["warm_up;look_up"])
        self.assertEqual(report["only_after"], [])
        self.assertEqual(len(self.diff(*traces, "--source", SERVER)["divergences"]), 3)

    def test_a_run_that_was_cut_short_says_so(self):
        whole = self.run_server()
        cut = self.run_server(options=("--limit", self.json("report", whole)["instructions"] - 500))
        report = self.diff(whole, cut)
        self.assertTrue(report["truncated"])
        self.assertEqual((report["divergences"][-1]["kind"], report["divergences"][-1]["rejoin"]), ("end", None))

    def test_refusals(self):
        good, calls = self.run_server(), ("--view", "calls")
        other, rebuilt = self.trace("true"), self.run_server(flags=("-O2",))
        self.assertRegex(self.refusal("diff", good, other, *calls), "different programs .*server.*true")
        self.assertIn("different programs", self.refusal("diff", good, good, *calls, "--noise", other))
        self.assertIn("different builds of server", self.refusal("diff", good, rebuilt, *calls))
        self.assertIn("cannot open absent", self.refusal("diff", good, good, *calls, "--noise", "absent"))
        self.zenscope("count", "--exact", "--format", "json", "-o", "counts", "--", "true")
        self.assertIn("needs two traces", self.refusal("diff", good, "counts", *calls))
        for usage in ("--noise", good), (*calls, "--last", 5), (*calls, "--same", "path"):
            self.refusal("diff", good, good, *usage, status=2)

    def test_a_copy_is_the_same_program(self):
        self.run_command("cp", program(SERVER, "-O0"), "copy")
        report = self.diff(self.run_server(), self.trace("./copy", "a", 4000, 1))
        self.assertEqual((report["divergences"], report["only_before"], report["only_after"]), ([], [], []))


class Callbacks(PartingCase):
    def test_what_a_routine_calls_back_is_compared(self):
        report = self.diff(*(self.trace(program("callback.c", "-O0"), word) for word in ("credit", "debit" * 9)))
        self.assertEqual([own(row["stack"]) for row in report["divergences"]], ["main;fprintf;book"])
        self.assertEqual((report["only_before"], report["only_after"]), (["credit"], ["debit"]))

    def test_what_a_panic_runs_is_compared(self):
        self.build_go("tests/report/programs/rescue.go", "rescue")
        for more in (), ("exit",):
            report = self.diff(*(self.trace("./rescue", word, *more) for word in "cd"), "--function", "main.main")
            self.assertEqual((report["only_before"], report["only_after"]), (["main.credit"], ["main.debit"]))


class Interpreters(PartingCase):
    def test_operations_that_were_inserted_and_replaced(self):
        dice = random.Random(1)
        start, middle, end = ("".join(dice.choices("abcd", k=100)) for _ in range(3))
        for level in "-O0", "-O2":
            machine = program("machine.c", level)
            report = self.diff(self.trace(machine, start + "a" + middle + "a" + end),
                               self.trace(machine, start + "bcda" + middle + "x" + end))
            self.assertEqual([(row["count"], row["after_only"]) for row in report["divergences"]],
                             [(1, None), (1, "do_x")], level)

    def test_python(self):
        (self.dir / "job.py").write_text("import math, sys\nif sys.argv[1] == 'b':\n    math.factorial(-1)\n")
        good, again, bad = (self.trace(sys.executable, "-S", "job.py", word, status=int(word == "b"),
                                       env={**os.environ, "PYTHONHASHSEED": str(seed)})
                            for seed, word in enumerate("aab"))
        report = self.diff(good, bad, "--noise", again)
        self.assertRegex(" ".join(report["only_after"]), "PyErr_(Print|Display)")
        self.assertGreater(report["noise_dropped"], 10 * len(report["divergences"]))
        decisive = next(row for row in report["divergences"] if row["after_only"])
        self.assertIn("PyEval_EvalCode", decisive["stack"])
        self.assertNotRegex(str([row["function"] for row in report["divergences"]]), "avx|sse|evex|_int_malloc")


class Go(PartingCase):
    def test_a_goroutine_is_followed_past_the_scheduler(self):
        self.build_go("tests/report/programs/parse.go", "parse")
        report = self.diff(self.trace("./parse", 1), self.trace("./parse", "x", "yield"), "--function", "main.main")
        self.assertEqual(report["only_after"][-1], "main.complain")
        self.assertNotIn("end", [row["kind"] for row in report["divergences"]])
        self.assertEqual((report["divergences"][-1]["stack"], report["divergences"][-1]["after_calls"]),
                         ("main.main", "main.complain"))


class RandomProgram:
    """Nested conditions, loops and calls. Each decision is a hash of where the run has come to, and
    the argument flips a few. So the places where two runs part follow from the structure alone."""

    PRELUDE = """#include <stdlib.h>
volatile int sink; static unsigned flip;
static unsigned mix(unsigned path, unsigned step) { path = (path ^ step) * 2654435761u; return path ^ path >> 15; }
static unsigned decide(unsigned path) { return (path >> 8) + ((path >> 16) % 8 == flip); }"""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.lines = self.PRELUDE.splitlines()
        self.functions = []
        for number in range(4):
            self.emit(f"void f{number}(unsigned p) {{")
            self.functions.append(self.block(3))
            self.emit("}")
        self.emit("int main(int c, char **v) { flip = v[1][0] - '0'; f3(1); return 0; }")

    def emit(self, line):
        self.lines.append(line)
        return len(self.lines)

    def block(self, depth):
        statements = []
        for _ in range(self.dice.randint(2, 3) if depth else 1):
            kind = self.dice.choice(["if", "loop"] * bool(depth) + ["call"] * bool(self.functions) + ["store"] * (depth < 3))
            line = len(self.lines) + 1
            if kind == "if":
                self.emit(f"if (decide(mix(p, {line})) & 1) {{")
                then = self.block(depth - 1)
                self.emit("} else {")
                statements.append((kind, line, then, self.block(depth - 1)))
                self.emit("}")
            elif kind == "loop":
                self.emit(f"for (unsigned q = p, i = 0, n = decide(mix(p, {line})) % 3; i < n; i++) {{")
                self.emit(f"unsigned p = mix(q, {line} + 1000 * (i + 1));")
                statements.append((kind, line, self.block(depth - 1)))
                self.emit("}")
            elif kind == "call":
                callee = self.dice.randrange(len(self.functions))
                statements.append((kind, self.emit(f"f{callee}(mix(p, {line}));"), callee))
            else:
                self.emit("sink++;")
        return statements

    @staticmethod
    def mix(path, step):
        path = (path ^ step) * 2654435761 % 2**32
        return path ^ path >> 15

    def partings(self, flips, statements=None, path=1, stack="main;f3"):
        """(stack, line) each time that the runs with these two arguments part."""
        for kind, line, *parts in self.functions[3] if statements is None else statements:
            here = self.mix(path, line)
            a, b = ((here >> 8) + ((here >> 16) % 8 == flip) for flip in flips)
            if kind == "call":
                yield from self.partings(flips, self.functions[parts[0]], here, f"{stack};f{parts[0]}")
            elif kind == "if" and a == b:
                yield from self.partings(flips, parts[1 - a % 2], path, stack)
            elif kind == "loop":
                for trip in range(min(a % 3, b % 3)):
                    yield from self.partings(flips, parts[0], self.mix(path, line + 1000 * (trip + 1)), stack)
            if kind != "call" and a != b:
                yield stack, line


class RandomPrograms(PartingCase):
    def test_exactly_the_places_that_the_structure_gives(self):
        seen = 0
        for seed in range(SEEDS):
            generated = RandomProgram(seed)
            (self.dir / "random.c").write_text("\n".join(generated.lines))
            self.run_command("gcc", "-g", "-O0", "random.c")
            flips = seed % 8, (seed + 3) % 8
            found = collections.Counter()
            for row in self.diff(*(self.trace("./a.out", flip) for flip in flips))["divergences"]:
                found[own(row["stack"]), row["line"]] += row["count"]
            self.assertEqual(found, collections.Counter(generated.partings(flips)), seed)
            seen += found.total()
        self.assertGreater(seen, SEEDS)


if __name__ == "__main__":
    harness.main()
