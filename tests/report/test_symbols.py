"""Names and source lines against binutils, over the ways in which a program can be built."""

import random
import shutil

import harness
from reporting import Case, program

BUILDS = (
    (),
    ("-gdwarf-4", "-no-pie", "-fno-pie"),
    ("-gz", "-fcf-protection", "-Wl,-z,ibtplt"),
    ("-flto", "-ffunction-sections", "-Wl,--gc-sections,-z,now"),
)


class Symbols(Case):
    def test_functions_and_plt_stubs_are_those_of_objdump(self):
        for flags in BUILDS:
            with self.subTest(flags=flags):
                binary = program("classify.c", *flags)
                code = self.disassembly(binary)
                rows = self.view(self.trace(binary, 9), "annotate", "--module", "classify")
                rows = [row for row in rows if row["function"] != "[lazy binding]@plt"]
                self.assertEqual([row["function"] for row in rows], [code[int(row["address"], 16)][0] for row in rows])
                self.assertIn("strtol@plt", [row["function"] for row in rows])

    def test_lines_and_inlined_functions_are_those_of_addr2line(self):
        for flags in BUILDS:
            with self.subTest(flags=flags):
                binary = program("classify.c", *flags)
                rows = self.view(self.trace(binary, 9), "annotate", "--function", "churn")
                theirs = self.run_command(self.need("addr2line"), "-fe", binary, *(r["address"] for r in rows))
                lines = theirs.stdout.splitlines()
                self.assertEqual([row["inlined"] or row["function"] for row in rows], lines[::2])
                self.assertEqual([row["line"] for row in rows], [line.split(":")[1].split()[0] for line in lines[1::2]])
                self.assertEqual({row["file"] for row in rows}, {str(harness.ROOT / "tests/report/programs/classify.c")})

    def test_a_library_that_is_overwritten_during_the_run_keeps_its_names(self):
        shutil.copy(program("classify.c", "-shared", "-fPIC"), self.dir / "plugin.so")
        script = 'LD_PRELOAD=./plugin.so /bin/true; : > plugin.so'
        rows = self.view(self.trace("sh", "-c", script), "functions", "--module", "plugin.so")
        self.assertIn("frame_dummy", [row["function"] for row in rows])

    def test_a_damaged_program_never_crashes_a_report(self):
        intact = program("classify.c").read_bytes()
        trace = self.trace(program("classify.c"), 9)
        rng = random.Random(1)
        for _ in range(25):
            damaged = bytearray(intact[: rng.choice([len(intact)] * 4 + [rng.randrange(len(intact))])])
            for _ in range(40):
                damaged[rng.randrange(len(damaged))] = rng.randrange(256)
            (self.dir / "classify").write_bytes(damaged)
            for view in ("annotate", "coverage"):
                result = self.zenscope("report", trace, "--view", view, "--module", "classify", "--symfs", ".", status=None)
                self.assertIn(result.returncode, (0, 1), result.stderr)
                self.assertNotIn("Sanitizer", result.stderr)
                self.assertNotIn("runtime error", result.stderr)


if __name__ == "__main__":
    harness.main()
