"""The shared library exports what the public headers declare, each symbol under its release."""

import re
from pathlib import Path

import harness


class Exports(harness.Case):
    maxDiff = None

    def setUp(self):
        super().setUp()
        table = self.run_command("nm", "--dynamic", "--defined-only", harness.BUILD / "libzenscope.so")
        self.releases = dict(re.findall(r" T (\w+)@@ZENSCOPE_(.*)", table.stdout))

    def test_the_headers_and_the_library_agree(self):
        text = "".join(header.read_text() for header in (harness.ROOT / "include").rglob("*.h"))
        declared = re.findall(r"^\w+_API\b[^(;]*?(\w+)\(", text, re.M)
        self.assertEqual(sorted(declared), sorted(self.releases))

    def test_a_release_keeps_its_symbols_and_gains_none(self):
        """Only the release in the making has no list beside this file."""
        current = re.search(r"\d+\.\d+", self.zenscope("--version").stdout)[0]
        lists = {path.stem.removeprefix("exports-"): path.read_text().split()
                 for path in Path(__file__).parent.glob("exports-*.txt")}
        released = {name: release for release, names in lists.items() for name in names}
        self.assertLessEqual(set(released), set(self.releases))
        self.assertEqual(self.releases, {name: released.get(name, current) for name in self.releases})


if __name__ == "__main__":
    harness.main()
