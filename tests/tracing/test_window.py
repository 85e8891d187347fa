"""--start-at and --stop-at."""

import harness
from tracing import BACKENDS, Case, program


class Window(Case):
    def test_it_is_that_stretch_of_the_whole_trace(self):
        command = (program("phases.c", "-no-pie", "-Wl,-z,now"), "plain")
        symbols = {name: f"phases,{int(address, 16):#x}" for address, _, name in
                   map(str.split, self.run_command("nm", "--defined-only", command[0]).stdout.splitlines())}
        self.trace(*command)
        whole = self.insns()
        start = whole.index(symbols["opening"])
        expected = whole[start:whole.index(symbols["closing"], start)]
        for backend in BACKENDS:
            for name in ("opening", "opening*"):
                with self.subTest(backend=backend, name=name):
                    self.assert_followed(*command, options=("--backend", backend, "--start-at", name,
                                                            "--stop-at", "closing"))
                    self.assert_same_list(self.insns(), expected)
            self.assert_followed(*command, options=("--stop-at", "closing"))
            self.assertEqual(self.insns("--last", 20), whole[:whole.index(symbols["closing"])][-20:])
        self.assertRegex(" ".join(self.summary()["notes"]), "ended at the first call of closing")

    def test_threads_and_children_that_began_earlier(self):
        for name in ("opening", "opening*"):
            summary = self.assert_followed(program("phases.c"), "company", options=("--start-at", name))
            self.assertEqual((summary["threads"], self.entries("opening"), self.entries("between")), (5, 4, 3))

    def test_after_an_exec_and_in_a_library(self):
        self.assert_followed("sh", "-c", f"{program('phases.c')} in_library; true", options=("--start-at", "cbrt"))
        self.assertEqual({"before", "after"} & set(self.functions()), {"after"})
        self.assert_followed(program("phases.c"), "in_library", options=("--stop-at", "cbrt"))
        self.assertEqual({"before", "after"} & set(self.functions()), {"before"})

    def test_a_function_that_was_resolved_before_the_start(self):
        for backend in BACKENDS:
            options = ("--backend", backend, "--start-at", "opening", "--stop-at", "closing", "--function", "picked")
            self.assertEqual(self.assert_followed(program("phases.c"), "plain", options=options)["calls"], 1)

    def test_the_signal_mask_is_kept(self):
        self.assert_followed(program("phases.c"), "blocks_all", options=("--start-at", "opening"))

    def test_a_ring_holds_the_moments_before_the_stop(self):
        self.trace(program("phases.c"), "runs_long", options=("--ring", "2K", "--stop-at", "closing"))
        self.assertEqual({"opening", "between", "closing"} & set(self.functions()), {"between"})

    def test_bad_names(self):
        command = (program("phases.c"), "plain")
        for name, words in (("openin", "'opening'"), ("unused", "never called")):
            self.assertIn(words, self.trace(*command, options=("--start-at", name), status=125).stderr)
            self.assertFalse((self.dir / "t").exists())
        self.assertIn("'closing'", self.trace(*command, options=("--stop-at", "closin"), status=125).stderr)
        self.assertIn("after", self.functions())
        self.assertIn("never called", self.trace(*command, options=("--stop-at", "unused")).stderr)
        for options in (("--start-at", "main", "--stop-at", "main"), ("--start-at", "main", "--backend", "lbr")):
            self.assertEqual(self.trace(*command, options=options, status=125).stdout, "")


if __name__ == "__main__":
    harness.main()
