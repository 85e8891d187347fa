"""Filters, interpreters, compilers and debuggers behave under the tracer as they do without it."""

import random

import harness
from tracing import Case, program


class RealPrograms(Case):
    def setUp(self):
        super().setUp()
        words = random.Random(1)
        lines = (" ".join(f"{words.getrandbits(12):x}" for _ in range(6)) for _ in range(8000))
        (self.dir / "text").write_text("\n".join(lines) + "\n")

    def follow(self, name, *arguments, **more):
        with self.subTest(program=name):
            return self.assert_followed(self.need(name), *arguments, **more)

    def test_filters(self):
        self.follow("gzip", "-9", "-c", "text")
        self.follow("sort", "text")
        self.follow("sed", r"s/\([a-f]\)\1/<&>/g", "text")
        self.follow("grep", "-E", "no (such|line)", "text", status=1)
        self.follow("sha256sum", input="from standard input")
        self.follow("xz", "-T2", "--block-size=50000", "-1", "-c", "text")

    def test_interpreters(self):
        self.follow("perl", "-ne", "$n{$_}++ for split; END { print scalar keys %n }", "text")
        self.follow("/usr/bin/python3", "-c", "import json, re; print(json.dumps(re.split('b', 'abc')))")
        self.follow("sqlite3", ":memory:", "with n(i) as (select 1 union all select i + 1 from n "
                    "where i < 9999) select sum(i * i) from n")
        self.follow("bash", "-c", "cat text | tr a-f A-F | sort | head -3; echo $(echo x); exit 3", status=3)

    def test_git(self):
        self.run_command(self.need("git"), "init", "-q")
        self.follow("git", "add", "text")
        self.follow("git", "grep", "-c", "abc")

    def test_compiler(self):
        (self.dir / "a.cc").write_text("template <class T> T f(T n) { return n ? n * f(n - 1) : 1; }\n"
                                       "long g(long n) { return f(n); }\n")
        self.follow("bash", "-c", f"{self.need('g++')} -O2 -c a.cc && cksum a.o")

    def test_node(self):
        self.follow("node", "-e", "let s = 0; for (let i = 0; i < 3e6; i++) s = (s * 31 + i) | 0;"
                    "console.log(s)")

    def test_java(self):
        (self.dir / "Hot.java").write_text(
            "class Hot { public static void main(String[] a) { long s = 0;"
            "for (int i = 0; i < 5000000; i++) s = s * 31 + i; System.out.println(s); } }")
        self.run_command(self.need("javac"), "Hot.java")
        self.follow("java", "-cp", ".", "Hot")

    def test_gdb(self):
        self.run_command("cp", program("processes.c"), "debugged")
        result = self.trace(self.need("gdb"), "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                            "-ex", "break after_landing", "-ex", "run", "-ex", "bt 1",
                            "--args", "./debugged", "long_jumps")
        self.assertRegex(result.stdout, r"#0 .*after_landing")
        self.assertTrue(self.summary()["truncated"])


if __name__ == "__main__":
    harness.main()
