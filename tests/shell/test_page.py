"""The HTML report, used in headless Chromium through drive.js."""

import json
import os
import re
import urllib.parse
from pathlib import Path

import harness
import recordings

DRIVER = Path(__file__).with_name("drive.js").read_text()


class Page(recordings.Case):
    def setUp(self):
        super().setUp()
        self.need("chromium")

    def use(self, page):
        self.assertIn("default-src 'none'", page)
        dom = self.browse(f"{page}<script>{DRIVER}</script>")
        seen = json.loads(urllib.parse.unquote(re.search("<output>(.*)</output>", dom)[1]))
        self.assertIsNone(seen.get("error"), seen.get("warnings"))
        self.assertEqual(seen["foreign"], 0)
        self.assertNotEqual(*(theme["paper"] for theme in seen["themes"]))
        for theme in seen["themes"]:
            self.assertGreaterEqual(theme["contrast"], 4.5)
        return seen

    def test_a_trace(self):
        self.trace_calls()
        own = self.own_costs()
        total = sum(own.values())
        seen = self.use(self.report("html").stdout)
        self.assertEqual((seen["evidence"], seen["warnings"]), (["exact"], []))
        self.assertEqual(seen["facts"]["instructions"], f"{total:,}")
        self.assertEqual(dict(zip(seen["functions"], seen["counts"])),
                         {name: f"{count:,}" for name, count in own.items()})
        self.assertAlmostEqual(seen["widths"]["leaf"], 100 * own["leaf"] / total, places=2)
        self.assertIn("total += i * total; /* hottest: </script><b>&amp; */", seen["hottest"][0])
        self.assertRegex(seen["opened"][0], "^3,000.*mov")
        self.assertIn("taken 99.5%", seen["listing"])

        self.assertEqual(seen["zoomed"], {"widths": {"all": 100, "work": 100, "dive": 100},
                                          "chosen": "dive"})
        self.assertEqual(seen["zoomedOut"], seen["widths"])
        self.assertEqual(seen["highlighted"], ["middle"])
        self.assertEqual(seen["byName"], sorted(own))
        self.assertEqual(seen["walkedTo"], "middle")
        self.assertEqual(seen["filtered"], ["work"])

    def test_hostile_names_and_a_missing_source_file(self):
        self.trace_hostile().unlink()
        seen = self.use(self.report("html").stdout)
        shown = recordings.HOSTILE.translate({10: r"\x0a", 27: r"\x1b", 0xdcff: r"\xff"})
        self.assertEqual(seen["functions"][0], shown)
        self.assertIn("<img src=x", seen["heading"])
        self.assertRegex(seen["listing"], "No source.*ret")
        self.assertTrue(any("<img src=x" in note for note in seen["notes"]), seen["notes"])

    def test_a_cut_survey(self):
        command = ["sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"]
        sampled = self.zenscope("sample", "-g", "-o", "t", "--", *command, status=None)
        if sampled.returncode == 125 and re.search("paranoid|seccomp|perf_event", sampled.stderr):
            self.skipTest(sampled.stderr.strip())
        os.truncate(self.dir / "t", (self.dir / "t").stat().st_size * 3 // 4)
        seen = self.use(self.report("html").stdout)
        self.assertEqual(seen["evidence"], ["sampled", "incomplete"])
        self.assertIn("Incomplete", seen["warnings"][0])
        self.assertEqual(seen["facts"]["samples"], f"{self.json('report', 't')['samples']:,}")
        self.assertGreater(len(seen["widths"]), 2)

    def test_topdown(self):
        page = self.zenscope("topdown", "--width", "6", "--cycles", "1000", "--format", "html",
                             "--shares", "retiring=30,frontend=10,bad_speculation=5,core=15,memory=40")
        seen = self.use(page.stdout)
        self.assertEqual((seen["evidence"], seen["hypothesis"]), (["given"], ["memory"]))
        self.assertEqual(seen["buckets"]["backend"], ["55.0%", "55%"])
        self.assertEqual(seen["buckets"]["memory"], ["40.0%", "40%"])
        self.assertEqual(seen["buckets"]["smt_contention"], ["not measured", "0%"])


if __name__ == "__main__":
    harness.main()
