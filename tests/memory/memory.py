"""What the tests of traces with data addresses share."""

import sys

import harness

sys.path.append(str(harness.ROOT / "tests/report"))
import reporting  # noqa: E402

PROGRAMS = harness.ROOT / "tests/memory/programs"


def program(name, *flags):
    return harness.compile_program(PROGRAMS / name, *flags)


def line_of(name, comment):
    """The number of the line of a test program that ends in /* comment */."""
    lines = (PROGRAMS / name).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"/* {comment} */"))
    return number


class Case(reporting.Case):
    def record(self, *command, options=(), status=0):
        """Returns the trace's name, and keeps what the program printed."""
        name = f"{len(list(self.dir.glob('*.trace')))}.trace"
        result = self.zenscope("trace", "--memory", "-o", name, *options, "--", *command, status=status)
        self.printed = dict(line.split() for line in result.stdout.splitlines())
        return name

    def history(self, trace, address, *options):
        return self.json("report", trace, "--view", "history", "--address", address, *options)

    def rows(self, trace, address, *options):
        return self.history(trace, address, *options)["history"]
