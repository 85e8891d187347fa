"""The HTML report, used in headless Chromium as a person would."""

import os
import re
import shutil

import browser
import harness
import recordings

SEARCH = "[aria-label='Flame graph'] input"
NAMES = "[aria-label=Functions] td.name"
CHOSEN = ".neighbours .chosen .function"
TIMES = "[aria-label=Timeline] .status"
CURSOR = ".listing [aria-selected=true]"


class Page(recordings.Case):
    chromium = None

    def setUp(self):
        super().setUp()
        if not Page.chromium:
            Page.chromium = browser.Browser(self.need("chromium"))
            self.addClassCleanup(Page.chromium.close)

    def show(self, html, **options):
        self.assertIn("default-src 'none'", html)
        (self.dir / "page.html").write_text(html)
        self.chromium.open(self.dir / "page.html", **options)
        self.assertEqual(self.chromium.texts("img, b, a, link, iframe, [src]"), [])
        return self.chromium

    def open(self, *flags, **options):
        return self.show(self.report("html", *flags).stdout, **options)

    def assert_readable(self):
        """In both themes, and with nothing wider than the window."""
        papers = set()
        for _ in range(2):
            contrast, text = self.chromium.ask("faintestText()")
            self.assertGreaterEqual(contrast, 4.5, text)
            papers.add(self.chromium.ask("paperOf(document.body).join()"))
            self.chromium.ask("one('#theme').click()")
        self.assertEqual(len(papers), 2)
        self.assertTrue(self.chromium.ask("document.documentElement.scrollWidth <= innerWidth"))

    def trace_shapes(self, *arguments):
        program = shutil.copy(harness.compile_program("tests/shell/programs/shapes.cc", "-O1"), self.dir)
        self.trace(program, *arguments, options=("--function", "main"))

    def find(self, text):
        self.chromium.ask(f"one({SEARCH!r}).select()")
        self.chromium.click(SEARCH)
        self.chromium.ask(f"one({SEARCH!r}).select()")
        self.chromium.type(text)

    def test_a_trace(self):
        self.trace_calls()
        own = self.own_costs()
        total = sum(own.values())
        page = self.open()
        self.assertEqual((page.texts(".badge"), page.texts(".warning")), (["exact", "complete"], []))
        self.assertEqual(page.ask("facts()")["instructions"], f"{total:,}")
        self.assertEqual(dict(zip(page.texts(NAMES), page.texts("[aria-label=Functions] td:nth-child(3)"))),
                         {name: f"{count:,}" for name, count in own.items()})
        self.assertAlmostEqual(page.ask("frameWidths()")["leaf"], 100 * own["leaf"] / total, places=2)
        self.assertIn("total += i * total; /* hottest: </script><b>&amp; */", page.texts(".hottest")[0])
        page.click(".hottest")
        self.assertRegex(page.texts(".inner")[0], "^3,000.*mov")
        self.assert_readable()
        page.click("button", "Instructions")
        self.assertIn("taken 99.5%", page.texts(".listing")[0])
        self.assert_readable()
        page.click("th button", "function")
        self.assertEqual(page.texts(NAMES), sorted(own))

    def test_keys_reach_everything(self):
        self.trace_calls()
        page = self.open()
        whole = page.ask("frameWidths()")
        page.ask("one('.flame').focus()")
        page.press("ArrowDown", "ArrowDown", "ArrowRight", "Enter")
        self.assertEqual((page.ask("frameWidths()"), page.texts(CHOSEN)),
                         ({"all": 100, "work": 100, "dive": 100}, ["dive"]))
        page.press("Escape")
        self.assertEqual(page.ask("[frameWidths(), document.activeElement.className]"), [whole, "flame"])

        page.press("/", *"midd", "Enter")
        self.assertEqual(page.texts(".flame:focus .cursor.match"), ["middle"])
        self.assertEqual(page.texts(NAMES), ["middle"])
        page.press("Enter")
        page.ask("all('button').find((node) => node.textContent === 'Zoom out').focus()")
        page.press("Enter")
        self.assertEqual(page.ask("[frameWidths(), document.activeElement.textContent]"), [whole, "Zoom out"])

        page.press("/", "Backspace")
        for key in ("Tab", "Enter"):
            page.click(NAMES, "middle")
            page.press("ArrowUp", key)
            self.assertIn("/* hottest", page.texts(".listing:focus .hottest[aria-selected=true]")[0])
        page.press("Enter", "ArrowDown")
        self.assertIn("mov", page.texts(CURSOR)[0])
        page.press("n")
        self.assertIn("i < rounds", page.texts(CURSOR)[0])

    def test_a_function_is_shown_with_its_callers_and_callees(self):
        self.trace_calls()
        page = self.open()
        page.click(NAMES, "middle")
        self.assertEqual(page.texts(".callers .link"), ["100.0%work3\u00d7"])
        self.assertRegex(page.texts(".callees .link")[0], "^99.\\d%leaf15\u00d7$")
        page.click(".callers .link")
        self.assertEqual(page.texts(CHOSEN) + page.texts(".callers h3"), ["work", "no callers"])
        self.assertEqual(page.texts(".callees .name"), ["middle", "dive"])

    def test_search_finds_what_is_too_thin_to_draw(self):
        self.trace_shapes()
        page = self.open()
        self.assertEqual(page.texts(".frame.match, .thin.match"), [])
        self.assertNotIn("needle()", page.ask("frameWidths()"))
        self.find("needle")
        self.assertTrue(page.ask("isInView(one('.thin.match'))"))
        self.assertGreater(page.ask("one('.flame').scrollTop"), 0)
        self.assertFalse(page.ask("all('.frame.plain').some((frame) => frame.node.fn?.name.includes('descend'))"))
        self.assertEqual(page.texts(CHOSEN), ["needle()"])
        self.assertEqual(page.texts(".callers .name"), ["descend<0>()"])
        page.press("Enter")
        self.assertEqual(page.ask("[one('.cursor').textContent, isInView(one('.cursor'))]"), ["needle()", True])
        self.assert_readable()

        self.find("no such thing")
        self.assertEqual(page.texts(".frame.plain:not(.above)"), [])
        for hint in (".flame + .status", "[aria-label=Functions] .hint"):
            self.assertEqual(page.texts(hint), ["No function matches \u201cno such thing\u201d."])

    def test_a_click_leaves_the_frame_under_the_pointer(self):
        self.trace_shapes()
        page = self.open(height=500)
        for name in ("descend<3>", "descend<20>", "JsonParser", "main"):
            if name == "JsonParser":
                page.press("Escape")
            x, y = page.click(".frame", name)
            self.assertIn(name, page.ask(f"document.elementFromPoint({x}, {y}).textContent"))
            self.assertIn(name, page.texts(CHOSEN)[0])

    def test_names_keep_what_tells_them_apart(self):
        self.trace_shapes()
        for width in (1440, 420):
            page = self.open(width=width)
            self.assertTrue(any("ParseValue" in label for label in page.texts(".frame")), page.texts(".frame"))
            self.find("Json")
            names = page.texts(NAMES)
            self.assertEqual((len(names), len(set(names))), (4, 4))
            self.assertTrue(page.ask(f"all({NAMES!r} + ', [aria-label=Functions] td.share').every(isInView)"))
            self.assert_readable()

    def test_filters_are_named_and_no_share_passes_the_whole(self):
        self.trace_shapes()
        for flags in (["--module", "libc.so.6"], ["--module", "shapes*"], ["--source", "*shapes.cc"], ["--inlines"]):
            with self.subTest(flags):
                page = self.open(*flags)
                shares = [float(text.strip("<>%")) for text in page.texts("td.share, .link .percent")]
                self.assertTrue(50 < max(shares) <= 100, shares)
                self.assertRegex(page.texts("#invocation")[0], f"^zenscope report t --format html {flags[0]}")
        page.click(".frame.inlined", "mix")
        self.assertRegex(page.texts(".annotated .hint")[0], "^mix.* was inlined into this function")

    def test_any_view_names_its_command_and_says_complete(self):
        self.trace_calls("3")
        page = self.open("--view", "edges", "--function", "leaf", width=420)
        self.assertRegex(page.texts("h1")[0], "calls.* 3$")
        self.assertEqual(page.texts("#invocation, .badge"),
                         ["exact", "complete", "zenscope report t --format html --view edges --function leaf"])
        self.assert_readable()

    def test_a_huge_function_draws_only_what_is_in_view(self):
        self.trace_shapes("generated")
        page = self.open()
        page.click(NAMES, "[unknown]")
        page.press("Enter", "End")
        self.assertRegex(page.texts(CURSOR)[0], r"[0-9a-f]{12}ret")
        self.assertEqual(page.ask("one('.listing').scrollHeight") // 20, 150001)
        self.assertLess(len(page.texts(".listing *")), 500)
        self.assertTrue(page.ask("all('.listing .where').every((node) => node.scrollWidth <= node.clientWidth)"))

    def test_a_crash_comes_first(self):
        program = shutil.copy(harness.compile_program("tests/shell/programs/shapes.cc", "-O1"), self.dir)
        self.zenscope("trace", "--function", "main", "-o", "t", "--", program, "crash", status=139)
        for flags, width in (([], 1440), (["--view", "crash"], 420)):
            page = self.open(*flags, width=width)
            self.assertRegex(page.texts("main > :first-child")[0], r"^Killed by SIGSEGV in crash.*not mapped.*\*nowhere = 1")
            self.assertRegex(page.texts(".steps")[0], "^crash.*main")
            self.assertEqual(len(page.texts(".flame")), 0 if flags else 1)
            self.assert_readable()

    def test_hostile_names_and_a_missing_source_file(self):
        self.trace_hostile().unlink()
        page = self.open()
        shown = recordings.HOSTILE.translate({10: r"\x0a", 27: r"\x1b", 0xdcff: r"\xff"})
        self.assertEqual(page.texts(NAMES)[0], shown)
        self.assertIn("<img src=x", page.texts("h1")[0])
        self.assertRegex(page.texts(".annotated")[0], "ret.*No source")
        self.assertIn("<img src=x", page.texts(".notes")[0])

    def test_a_cut_survey(self):
        command = ["sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"]
        sampled = self.zenscope("sample", "-g", "-o", "t", "--", *command, status=None)
        if sampled.returncode == 125 and re.search("paranoid|seccomp|perf_event", sampled.stderr):
            self.skipTest(sampled.stderr.strip())
        self.assertRegex(self.open().texts("h1")[0], "^sh -c")
        os.truncate(self.dir / "t", (self.dir / "t").stat().st_size * 3 // 4)
        page = self.open()
        self.assertEqual(page.texts(".badge"), ["sampled", "incomplete"])
        self.assertIn("Incomplete", page.texts(".warning")[0])
        self.assertEqual(page.ask("facts()")["samples"], f"{self.json('report', 't')['samples']:,}")
        self.assertGreater(len(page.ask("frameWidths()")), 2)
        self.assert_readable()

    def trace_server(self, *options):
        program = harness.compile_program("tests/time/programs/server.c")
        printed = self.zenscope("trace", *options, "-o", "t", "--", program, "lock", "3000", "200").stdout
        return int(printed.split()[0])

    def test_the_slowest_call_leads_into_the_timeline(self):
        slow = self.trace_server("--function", "handle")
        for flags, width in (([], 1440), (["--view", "slowest", "--wall"], 420)):
            page = self.open(*flags, width=width)
            self.assertRegex(page.texts(".slowest .about")[0], "^3,000 calls of handle: median")
            self.assertRegex("\n".join(page.texts(".slowest tbody tr")), f"(?m)^{slow:,}.*futex in handle . look_up")
            page.click(".slowest tbody tr", "futex")
            self.assertRegex(page.texts(TIMES)[0], r"^[\d.]+ m?s handle in server . thread 0")
            page.press("Enter", *["ArrowDown"] * 4)
            self.assertRegex(page.texts(TIMES)[0], r"^[\d.]+ m?s futex \(system call\)")
            self.assertGreater(page.ask("paintedShare('--syscall')"), 0.7)
            self.assert_readable()
        self.assertRegex(page.texts(".chosen dd")[0], r"^[\d.]+ m?s ")

    def test_stretches_between_suspensions_are_not_called_calls(self):
        self.build_go("tests/time/programs/overlap.go", "overlap")
        self.trace("./overlap", options=())
        page = self.open()
        self.find("main.handle")
        self.assertRegex(page.texts(".slowest .about")[0], "^Not whole calls: main.handle")

    def test_a_selection_of_slow_calls_says_so(self):
        self.trace_server("--function", "handle", "--slower-than", "100ms")
        self.assertRegex(self.open().texts(".claim")[0], r"^only the slow calls were kept: \d of 3,000")

    def test_waits_have_units(self):
        self.trace_server()
        self.assertRegex(self.open("--view", "waits").ask("facts()")["in system calls"], r"^[\d.]+ m?s$")

    def test_the_timeline_zooms_from_the_whole_run_to_one_call(self):
        self.trace_server()
        page = self.open()
        x, y = page.click(".timeline canvas")
        whole = page.ask("timeSpan()")
        self.assertEqual(page.ask("one('.timeline').timeline.tracks.map((track) => track.thread)"), [0, 1])
        page.press("w", "w")
        start, span = page.ask("timeSpan()")
        self.assertAlmostEqual(span, whole[1] / 4)
        page.press("d")
        self.assertAlmostEqual(page.ask("timeSpan()")[0], start + span / 5, places=2)

        start = page.ask("timeSpan()")[0]
        left, width = page.ask("[one('canvas').getBoundingClientRect().left, one('canvas').clientWidth]")
        page.mouse("mouseWheel", left + width // 4, y, deltaX=0, deltaY=-200)
        zoomed = page.ask("timeSpan()")
        self.assertAlmostEqual(zoomed[1], span / 2)
        self.assertAlmostEqual(zoomed[0] + zoomed[1] / 4, start + span / 4, delta=span / 200)
        for kind, to in (("mousePressed", x), ("mouseMoved", x + 100), ("mouseReleased", x + 100)):
            page.mouse(kind, to, y, button="left", buttons=1, clickCount=1)
        self.assertAlmostEqual(page.ask("timeSpan()")[0], zoomed[0] - 100 / width * zoomed[1], delta=1)
        page.press("Escape")
        self.assertEqual(page.ask("timeSpan()"), whole)

        self.find("look_up")
        self.assertRegex(page.texts(".slowest .about")[0], "^3,000 calls of look_up: median")
        page.click(".slowest tbody tr")
        self.assertRegex(page.texts(TIMES)[0], "s look_up in server")
        page.press("Enter", "ArrowUp")
        self.assertRegex(page.texts(TIMES)[0], "s handle in server")
        page.press("ArrowRight", "Enter")
        self.assertRegex(page.texts(TIMES)[0], "s (clock_gettime|now_ns|read|write)")
        self.assertLess(page.ask("timeSpan()")[1], whole[1] / 2)

    def test_topdown_leads_with_its_verdict(self):
        flags = ["topdown", "--width", "6", "--cycles", "1000",
                 "--shares", "retiring=30,frontend=10,bad_speculation=5,core=15,memory=40"]
        page = self.show(self.zenscope(*flags, "--format", "html").stdout, width=420)
        verdict = page.texts("main > :first-child")[0]
        self.assertRegex(verdict, "^Hypothesis: memory, with 40.0% of slots.*Confidenceas given")
        self.assertIn("Next step" + self.json(*flags)["experiment"], verdict)
        buckets = page.ask("Object.fromEntries(all('.bucket').map((row) => [row.dataset.bucket, "
                           "[row.children[1].textContent, row.querySelector('.track span').style.width]]))")
        self.assertEqual([buckets[key] for key in ("backend", "memory", "smt_contention")],
                         [["55.0%", "55%"], ["40.0%", "40%"], ["not measured", "0%"]])
        self.assertRegex(page.texts(".hypothesis")[0], "^memory")
        self.assert_readable()


if __name__ == "__main__":
    harness.main()
