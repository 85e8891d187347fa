"""Names and lines from each form in which systems ship them, and despite what linkers leave."""

import os
import random
import re
import shutil

import harness
from naming import PROGRAMS, Case, program

STIR = PROGRAMS / "stir.c"


class Lines(Case):
    def places(self, binary, function="hot", *options):
        """The address, innermost function, file and line of each instruction that ran."""
        rows = self.view(self.record("trace", "--", f"./{binary}", 9), "annotate", "--function", function, *options)
        return [(row["address"], row["inlined"] or row["function"], os.path.basename(row["file"]), row["line"])
                for row in rows if row["count"] not in ("", "0")]

    def symbolized(self, binary, places, tool="addr2line"):
        addresses = [place[0] for place in places]
        lines = self.run_command(self.need(tool), "-fe", binary, *addresses).stdout.splitlines()
        return [(address, function, *os.path.basename(place.split()[0]).split(":"))
                for address, function, place in zip(addresses, lines[::2], lines[1::2])]

    def assert_like(self, binary, reference, tool="addr2line"):
        places = self.places(binary)
        self.assertEqual(places, self.symbolized(reference, places, tool))
        self.assertIn("stir_bits", [place[1] for place in places])

    def line_notes(self, binary):
        return self.notes(self.record("trace", "--", f"./{binary}", 9), "--view", "annotate", "--function", "hot")

    def too_old(self, binary, words, first_version):
        """Whether a note blames elfutils, which it may do only for a version before that one."""
        found = re.search(r".*elfutils \(0\.(\d+).*", self.line_notes(binary))
        if found:
            self.assertIn(words, found[0])
            self.assertLess(int(found[1]), first_version)
        return found


class Shipped(Lines):
    def test_compressed_sections(self):
        self.build("gcc", STIR, "-o", "plain")
        for method in ("zlib", "zlib-gnu", "zstd"):
            with self.subTest(method=method):
                if self.run_command("objcopy", f"--compress-debug-sections={method}", "plain", method, status=None).returncode:
                    self.skipTest(f"objcopy has no {method}")
                if not self.too_old(method, "zstd", 999 if method == "zstd" else 0):
                    self.assert_like(method, "plain")

    def test_split_dwarf_beside_a_moved_program_or_missing(self):
        (self.dir / "built").mkdir()
        self.run_command("gcc", "-O1", "-g", "-gsplit-dwarf", STIR, "-o", "split", cwd=self.dir / "built")
        self.build("gcc", STIR, "-o", "plain")
        (self.dir / "built").rename(self.dir / "moved")
        self.assert_like("moved/split", "plain")
        (part,) = (self.dir / "moved").glob("*.dwo")
        part.unlink()
        self.assertIn(f"{part.name}, is missing", self.line_notes("moved/split"))

    def test_exported_names_without_section_headers(self):
        for style in ("gnu", "sysv"):
            with self.subTest(style):
                self.build("gcc", STIR, "-Dstatic=", "-fgnu89-inline", "-rdynamic", f"-Wl,--hash-style={style}", "-o", "app")
                before = self.costs(self.record("trace", "--", "./app", 9), "--module", "app")
                with open(self.dir / "app", "r+b") as file:
                    for offset, size in ((0x28, 8), (0x3c, 4)):  # e_shoff; e_shnum and e_shstrndx
                        file.seek(offset)
                        file.write(bytes(size))
                after = self.costs(self.record("trace", "--", "./app", 9), "--module", "app")
                for name in ("_start", "main", "hot"):
                    self.assertEqual(after[name], before[name])
                    self.assertGreater(after[name], 0)

    def test_blocks_in_sections_of_their_own(self):
        self.build("clang", "-fbasic-block-sections=all", STIR, "-o", "parts")
        recording = self.record("trace", "--", "./parts", 9)
        whole = sum(cost for name, cost in self.costs(recording).items() if name.split(".")[0] == "hot")
        self.assertEqual(self.costs(recording, "--function", "hot").total(), whole)
        self.assertNotIn("__part", self.zenscope("report", recording, "--format", "folded").stdout)

    def test_split_dwarf_in_the_object_file(self):
        self.build("clang", "-gsplit-dwarf=single", "-c", STIR, "-o", "stir.o")
        self.build("clang", "stir.o", "-o", "single")
        self.assertIn("object files, such as stir.o, where elfutils does not read it", self.line_notes("single"))

    def test_a_dwarf_package(self):
        self.build("gcc", "-gdwarf-4", "-gsplit-dwarf", STIR, "-o", "split")
        self.build("gcc", STIR, "-o", "plain")
        self.run_command(self.need("dwp"), "-e", "split")
        for part in self.dir.glob("*.dwo"):
            part.unlink()
        if not self.too_old("split", "split.dwp", 191):
            self.assert_like("split", "plain")

    def test_dwz_by_a_relative_link_from_a_debug_file(self):
        for folder in (".debug", "shared"):
            (self.dir / folder).mkdir()
        for name in ("one", "two"):
            self.build("gcc", STIR, f"-Wl,--defsym={name}=1", "-o", name)
            self.run_command("objcopy", "--only-keep-debug", name, f".debug/{name}.debug")
        shutil.copy(self.dir / "one", self.dir / "plain")
        self.run_command(self.need("dwz"), "-r", "-m", "shared/common", ".debug/one.debug", ".debug/two.debug")
        self.run_command("objcopy", "-S", "--add-gnu-debuglink=.debug/one.debug", "one")
        self.assert_like("one", "plain")
        (self.dir / "shared/common").unlink()
        self.assertRegex(self.line_notes("one"), "dwz .*shared/common, which is missing")
        shutil.copy(self.dir / "plain", self.dir / "shared/common")
        self.assertIn("of another build", self.line_notes("one"))

    def test_minidebuginfo_adds_to_the_exported_names(self):
        self.build("gcc", STIR, "-rdynamic", "-o", "plain")
        self.run_command("objcopy", "--only-keep-debug", "plain", "mini")
        self.run_command("objcopy", "-S", "-K", "hot", "mini")
        self.run_command(self.need("xz"), "mini")
        self.run_command("objcopy", "-S", "--add-section", ".gnu_debugdata=mini.xz", "plain", "packed")
        whole = self.costs(self.record("trace", "--", "./plain", 9), "--module", "plain")
        packed = self.costs(self.record("trace", "--", "./packed", 9), "--module", "packed")
        self.assertEqual((packed["hot"], packed["main"]), (whole["hot"], whole["main"]))
        self.assertEqual(self.costs(self.record("trace", "--function", "hot", "--", "./packed", 9)), {"hot": whole["hot"]})
        self.assertEqual(self.hottest(self.record("sample", "--", "./packed", 30_000_000)), "hot")

        (self.dir / "mini.xz").write_bytes((self.dir / "mini.xz").read_bytes()[:-40])
        self.run_command("objcopy", "--update-section", ".gnu_debugdata=mini.xz", "packed")
        self.assertIn(".gnu_debugdata are damaged", self.notes(self.record("trace", "--", "./packed", 9)))

    def test_stripped_go_has_what_its_dwarf_had(self):
        method = "main.(*tally).partition"
        for flags in ((), ("-ldflags=-linkmode=external",)):
            with self.subTest(flags=flags):
                self.build_go(PROGRAMS / "tally.go", "whole", *flags)
                self.run_command("strip", "whole", "-o", "stripped")
                places = self.places("stripped", method)
                self.assertEqual([place[1:] for place in places], [place[1:] for place in self.places("whole", method)])
                self.assertEqual([place[2:] for place in places], [place[2:] for place in self.symbolized("whole", places)])
                self.assertEqual({place[1] for place in places}, {method, "main.stir", "main.twist"})
        self.assertIn(method, self.costs(self.record("trace", "--function", method, "--", "./stripped", 9)))
        self.assertEqual(self.hottest(self.record("sample", "--", "./stripped", 30_000_000)), method)

    def test_a_damaged_go_table_never_crashes_a_report(self):
        self.build_go(PROGRAMS / "tally.go", "app", "-ldflags=-s -w -B 0x1234")
        trace = self.record("trace", "--function", "main.main", "--", "./app", 9)
        intact = (self.dir / "app").read_bytes()
        found = re.search(r"\.gopclntab +\w+ +\w+ (\w+) (\w+)", self.run_command("readelf", "-SW", "app").stdout)
        start, size = int(found[1], 16), int(found[2], 16)
        rng = random.Random(1)
        for reach in [72] * 6 + [size] * 6:
            damaged = bytearray(intact)
            for _ in range(1 + reach // 20):
                damaged[start + rng.randrange(reach)] = rng.randrange(256)
            (self.dir / "app").write_bytes(damaged)
            self.zenscope("report", trace, "--view", "functions", "--inlines")


class Linked(Lines):
    def linkers(self, *names):
        for name in names:
            self.need(f"ld.{name}")
            yield f"-fuse-ld={name}"

    def test_discarded_code_claims_no_live_address(self):
        ghosts = "".join(f"ghost({i});\n" for i in range(700))
        (self.dir / "both.c").write_text("volatile int g; static inline __attribute__((always_inline)) void ghost(int i) { g += i; }\n"
                                         f'void dead(void) {{\n{ghosts}}}\n#include "{STIR}"\n')
        self.build("gcc", "-ffunction-sections", "-c", "both.c")
        self.build("gcc", "both.o", "-o", "whole")
        whole = self.places("whole")
        self.assertEqual({place[1:3] for place in whole}, {("hot", "stir.c"), ("stir_bits", "stir.h")})
        for linker in self.linkers("bfd", "gold", "lld", "mold"):
            self.build("gcc", linker, "-Wl,--gc-sections", "both.o", "-o", "swept")
            self.assertNotIn(" dead\n", self.run_command("nm", "swept").stdout)
            self.assertEqual([place[1:] for place in self.places("swept")], [place[1:] for place in whole], linker)

    def test_a_folded_function_answers_to_either_name_and_says_so(self):
        expected = self.costs(self.record("trace", "--", program("twins.c", "-O1")))["polydeuces"]
        for linker in self.linkers("gold", "lld", "mold"):
            self.build("gcc", linker, "-ffunction-sections", "-Wl,--icf=all", PROGRAMS / "twins.c", "-o", "twins")
            self.assertEqual(len(set(re.findall(r"(\w+) [Tt] (?:castor|polydeuces)", self.run_command("nm", "twins").stdout))), 1)
            whole = self.record("trace", "--", "./twins")
            part = self.record("trace", "--function", "polydeuces", "--", "./twins")
            survey = self.record("sample", "--", "./twins", "long")
            self.assertEqual(self.hottest(survey, "--function", "polydeuces"), "polydeuces")
            counted = self.zenscope("count", "-e", "task-clock", "--function", "castor", "--", "./twins").stderr
            self.assertIn("castor and polydeuces are one piece of code", counted)
            (self.dir / "twins").unlink()
            for name in ("castor", "polydeuces"):
                self.assertEqual(self.costs(whole, "--function", name), {name: expected})
            self.assertEqual(self.costs(part), {"polydeuces": expected})
            self.assertIn("polydeuces and castor are one piece of code", self.notes(whole, "--function", "polydeuces"))
            self.assertIn("polydeuces and castor are one piece of code", self.notes(part))

    def test_each_linkers_plt(self):
        for linker in self.linkers("bfd", "gold", "lld", "mold"):
            for flags in ((), ("-s", "-rdynamic", "-Wl,-z,now")):
                self.build("gcc", linker, *flags, "-fno-inline", STIR, "-o", "stir")
                trace = self.record("trace", "--", "./stir", 9, "nothing")
                stubs = {name for name in self.costs(trace, "--module", "stir") if "plt" in name.lower()}
                self.assertEqual(stubs - {"[lazy binding]@plt", "__cxa_finalize@plt"}, {"atoi@plt", "unlink@plt"})
                stacks = self.zenscope("report", trace, "--format", "folded").stdout
                self.assertRegex(stacks, r"(?m);main;unlink \d+$")

    def test_text_that_moves_to_anonymous_memory(self):
        moved = program("moved_text.c")
        for way in ("remap", "overmap"):
            with self.subTest(way=way):
                trace = self.record("trace", "--function", "relocated", "--", moved, way, 1000)
                self.assertEqual(self.costs(trace, "--module", "moved_text"), {"relocated": 2001})
                self.assertEqual(self.hottest(self.record("sample", "--", moved, way, 100_000_000)), "relocated")
        foreign = self.costs(self.record("trace", "--", moved, "foreign", 1000), "--module", "[[]anon]")
        self.assertEqual(foreign, {"[unknown]": 2001})

    def test_text_that_moved_before_the_attach(self):
        process = self.start(program("moved_text.c"), "overmap", 2**60)
        for verb in ("trace", "sample"):
            self.assertEqual(self.hottest(self.record(verb, "--pid", process.pid, "--duration", 0.2)), "relocated")


if __name__ == "__main__":
    harness.main()
