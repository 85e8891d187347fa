"""What the tests of report and diff share."""

import re

import harness


def program(name, *flags):
    return harness.compile_program(f"tests/report/programs/{name}", *flags)


def library_client(source):
    """Builds a program, named from the project's root, against the shared library."""
    sanitizers = ["-fsanitize=address,undefined"] if harness.SANITIZED else []
    return harness.compile_program(source, *sanitizers, f"-I{harness.ROOT}/include", f"-L{harness.BUILD}",
                                   f"-Wl,-rpath,{harness.BUILD}", "-lzenscope")


def line_of(name, comment):
    """The number of the line of a test program that ends in /* comment */."""
    lines = (harness.ROOT / "tests/report/programs" / name).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"/* {comment} */"))
    return number


class Case(harness.Case):
    def trace(self, *command, options=(), status=0, **more):
        """Records a command, and returns the name of its trace."""
        name = f"{len(list(self.dir.glob('*.trace')))}.trace"
        self.zenscope("trace", "-o", name, *options, "--", *command, status=status, **more)
        return name

    def text(self, *arguments, **options):
        return self.zenscope(*arguments, **options).stdout

    def view(self, trace, view, *options):
        return self.csv("report", trace, "--view", view, *options)

    def refusal(self, *arguments, status=1, **options):
        """The one line with which a command fails."""
        result = self.zenscope(*arguments, status=status, **options)
        self.assertEqual(result.stdout, "")
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        return result.stderr

    def disassembly(self, path):
        """objdump's instructions: address -> (function, text)."""
        found, function = {}, None
        listing = self.run_command(self.need("objdump"), "-d", "--no-show-raw-insn", path).stdout
        for line in listing.splitlines():
            if match := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
                function = match[1]
            elif match := re.fullmatch(r" *([0-9a-f]+):\t(.*)", line):
                found[int(match[1], 16)] = (function, match[2])
        return found
