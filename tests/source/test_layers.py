"""The #include lines obey the table of layers in docs/architecture.md, and make no circles."""

import graphlib
import re
from collections import defaultdict

import harness

SOURCE = harness.ROOT / "src"


def includes():
    """(file, header) for each of our own headers that a file under src/ includes."""
    for path in sorted(SOURCE.rglob("*.[chS]")):
        for header in re.findall(r'^#\s*include "(.+)"', path.read_text(), re.M):
            if (SOURCE / header).exists():
                yield str(path.relative_to(SOURCE)), header


def documented_layers():
    """Each folder's row in the table, counted from the top."""
    text = (harness.ROOT / "docs/architecture.md").read_text()
    return {folder: row for row, folder in enumerate(re.findall(r"^\| `src/(\w+)` \|", text, re.M))}


def layer(path):
    return path.split("/")[0]


def unit(path):
    return path.rpartition(".")[0]


def between_units(edges):
    """A source file and its header are one unit. A header with no source file is seen through."""
    direct = defaultdict(set)
    for path, header in edges:
        direct[path].add(header)
    units = {unit(path) for path in direct if not path.endswith(".h")}
    for path in [path for path in direct if unit(path) in units]:
        reached, pending = set(), list(direct[path])
        while pending:
            header = pending.pop()
            if header not in reached and unit(header) not in units:
                pending += direct[header]
            reached.add(header)
        yield from ((unit(path), unit(header)) for header in reached if unit(header) in units)


def circles(edges):
    """Each is cut once it is found, so that the next one shows."""
    graph = defaultdict(set)
    for user, used in sorted(edges):
        if user != used:
            graph[user].add(used)
    found = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return found
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            found.append(" -> ".join(circle))
            graph[circle[0]].remove(circle[1])


class Layers(harness.Case):
    maxDiff = None

    def test_the_table_names_every_folder(self):
        self.assertEqual(set(documented_layers()), {p.name for p in SOURCE.iterdir() if p.is_dir()})

    def test_each_layer_uses_only_those_below(self):
        rows = documented_layers()
        upward = [f"{path} includes {header}" for path, header in includes()
                  if rows[layer(header)] < rows[layer(path)]]
        self.assertEqual(upward, [])

    def test_no_circles_among_files(self):
        self.assertEqual(circles(includes()), [])
        self.assertEqual(circles(between_units(includes())), [])

    def test_a_circle_is_found(self):
        edges = [("a.c", "b.h"), ("b.c", "c.h"), ("c.h", "a.h"), ("d.c", "a.h")]
        circle, = circles(between_units(edges))
        self.assertEqual(set(circle.split(" -> ")), {"a", "b"})

    def test_compat_captures_through_the_public_interface(self):
        """Of the rest it takes containers, and what its listing needs to disassemble a region."""
        private = {header for path, header in includes()
                   if layer(path) == "compat" and layer(header) not in ("compat", "base")}
        self.assertEqual(private, {"code/disasm.h", "code/insn.h", "process/memory.h"})

    def test_only_the_door_asks_the_cpu(self):
        asking = [str(path.relative_to(SOURCE)) for path in SOURCE.rglob("*.[ch]")
                  if re.search(r'<cpuid\.h>|"cpuid\b.*" *:|__rdpmc|SYS_perf_event_open', path.read_text())]
        self.assertEqual(asking, ["host/door.c"])


if __name__ == "__main__":
    harness.main()
