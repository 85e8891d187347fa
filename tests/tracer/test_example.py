"""The example client, built against the shared library, and its trace read by the command."""

import harness


class Example(harness.Case):
    def test_its_saved_trace_agrees_with_what_it_printed(self):
        flags = [f"-I{harness.ROOT / 'include'}", f"-L{harness.BUILD}",
                 f"-Wl,-rpath,{harness.BUILD}", "-lzenscope", "-Wall", "-Wextra", "-Werror"]
        if harness.SANITIZED:
            flags.append("-fsanitize=address,undefined")
        program = harness.compile_program("examples/trace_routine.c", *flags)
        result, total, *blocks = self.run_command(program).stdout.splitlines()
        self.assertEqual(result, "collatz(27) = 111")

        summary = self.json("report", "collatz.trace")
        self.assertFalse(summary["truncated"])
        self.assertEqual(total, f"{summary['backend']}: {summary['instructions']} instructions")
        self.assertEqual((summary["blocks"], summary["calls"]), (len(blocks), 1))
        counts = [row["count"] for row in self.csv("report", "collatz.trace", "--view", "blocks")]
        self.assertCountEqual(counts, [line.split()[3] for line in blocks])
        functions = self.csv("report", "collatz.trace", "--view", "functions")
        self.assertEqual([row["function"] for row in functions], ["collatz"])


if __name__ == "__main__":
    harness.main()
