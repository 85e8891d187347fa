"""The live view, in a tmux server of the test's own."""

import re
import shlex
import time

import harness
import surveys


class Live(surveys.Case):
    def tmux(self, *arguments, **options):
        return self.run_command(self.need("tmux"), "-S", self.dir / "socket", "-f", "/dev/null", *arguments, **options).stdout

    def start(self, program, *arguments):
        self.need_timer()
        sample = shlex.join(map(str, [program, "sample", "--live", *arguments, "--", surveys.busy(), "server", "20000"]))
        script = (f"trap : INT; echo before; stty -g >modes; ZS_SIM=zen5 {sample} >/dev/null; "
                  "echo status $?; stty -g | cmp - modes && echo restored; cat")
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", script)
        self.addCleanup(self.tmux, "kill-server", status=None)

    def expect(self, pattern, *keys):
        if keys:
            self.tmux("send-keys", *keys)
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.S):
            self.assertLess(time.monotonic(), deadline, f"{pattern}\n{screen}")
            time.sleep(0.05)
        return screen

    def test_it_sorts_drills_down_resizes_and_restores(self):
        self.start(harness.ZENSCOPE, "-e", "cpu-clock:u")
        self.assertNotIn("before", self.expect(r"Functions, by count(?=.*in_main)(?=.*in_thread)"))
        self.expect(r"paused", "p")
        self.expect(r"by name.*in_main.*in_thread", "s")
        self.expect(r"by count", "s", "s")
        self.expect(r"in_\w+, by count.*busy\.c:\d+ +\w+ ", "Enter")
        self.expect(r"Functions", "Left")
        self.expect(r"no edges so far", "Tab")
        self.tmux("resize-window", "-x", "40", "-y", "8")
        self.expect(r"^zenscope[^\n]*\nEdges[^\n]*\n(?:[^\n]*\n){5}q quit[^\n]*\n$")
        self.tmux("resize-window", "-x", "100", "-y", "40")
        self.expect(r"^(?:[^\n]*\n){39}q quit")
        self.expect(r"before.*samples.*status 143\nrestored", "q")
        self.assertIn("in_main", self.shares("perf.data"))

    def test_edges_and_ctrl_c(self):
        self.start(harness.ZENSCOPE_SIM, "-b")
        self.expect("in_main")
        self.expect(r"0\.0% +in_main\+0x\w+ -> in_main\+0x", "Tab")
        self.expect(r"status 130\nrestored", "C-c")
        self.assertFalse(self.json("report", "perf.data")["truncated"])


if __name__ == "__main__":
    harness.main()
