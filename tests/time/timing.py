"""What the tests of time share. Load only lengthens a wait, so they hold times to lower bounds, or
to what the program measured itself."""

import harness

MS = 1_000_000


def program(name, *flags):
    return harness.compile_program(f"tests/time/programs/{name}.c", *flags)


class Case(harness.Case):
    def trace(self, *command, options=()):
        return self.zenscope("trace", *options, "-o", "t", "--", *command).stdout

    def rows(self, view, *options):
        """With numbers as numbers."""
        return [{key: int(value) if value.isdigit() else value for key, value in row.items()}
                for row in self.csv("report", "t", "--view", view, *options)]

    def waits(self, syscall, function, *options):
        return [row for row in self.rows("waits", *options)
                if row["syscall"] == syscall and function in row["stack"].split(";")]
