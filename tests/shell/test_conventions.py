"""What every command shares: usage errors, exit codes, output files, and a program left alone."""

import json
import os
import pty
import re
import resource
import select
import signal
import stat
import subprocess

import harness

TOPDOWN = ["topdown", "--width", "6", "--cycles", "1000", "--shares",
           "retiring=30,frontend=10,bad_speculation=5,core=15,memory=40"]
COUNT = ["count", "-e", "task-clock"]


class Case(harness.Case):
    def refused(self, *arguments, status, says, **options):
        result = self.zenscope(*arguments, status=status, **options)
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, r"\Azenscope: [^\n\x1b]*\n\Z")
        self.assertIn(says, result.stderr)


class Usage(Case):
    def test_help_and_version(self):
        self.assertRegex(self.zenscope("--version").stdout, r"\Azenscope \d+\.\d+\.\d+\n\Z")
        overview = self.zenscope("--help").stdout
        self.assertEqual(self.zenscope(status=2).stderr, overview)
        commands = re.findall(r"^  (\w+) ", overview.split("Examples")[0], re.M)
        self.assertLessEqual({"trace", "report", "topdown"}, set(commands))
        for command in commands:
            text = self.zenscope(command, "--help").stdout
            self.assertEqual(self.zenscope("help", command).stdout, text)
            self.assertIn(f"zenscope {command}", text.split("Examples:")[1])
            self.assertIn("--format", text)

    def test_did_you_mean(self):
        self.refused("reprot", status=2, says="did you mean 'report'?")
        self.refused("stat", status=2, says="did you mean 'count'?")
        self.refused("report", "x", "--veiw=calls", status=2, says="did you mean '--view'?")
        self.refused("report", "x", "--view", "func", status=2, says="did you mean 'functions'?")
        self.refused("dump", "x", "--format", "lcov", status=2, says="text, json or csv")

    def test_bad_usage_is_2_or_with_a_target_125(self):
        self.refused("report", status=2, says="needs 1 file")
        self.refused("report", "x", "--top", status=2, says="needs an argument")
        self.refused("dump", "a", "b", status=2, says="does not expect 'b'")
        self.refused("report", "absent", status=1, says="absent")
        self.refused("topdown", "--nonsense", status=2, says="no option '--nonsense'")
        self.refused("topdown", "--nonsense", "--", "true", status=125, says="no option")
        self.refused("trace", status=125, says="needs a target")
        self.refused("trace", "--function", "--", "true", status=125, says="needs an argument")
        self.refused("trace", "--pid", "0", status=125, says="at least 1")
        self.refused("trace", "--duration", "1", "--", "true", status=125, says="--pid")
        self.assertEqual(os.listdir(self.dir), [])

    def test_an_error_keeps_the_users_bytes_as_text(self):
        self.refused("report", "a\n\x1b[2J\udcff", status=1, says=r"a\n\x1b[2J\xff")

    def on_terminal(self, **environment):
        ours, theirs = pty.openpty()
        subprocess.run([harness.ZENSCOPE, *TOPDOWN], stdout=theirs, check=True,
                       env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment})
        text = os.read(ours, 1 << 16)
        os.close(ours)
        os.close(theirs)
        return text

    def test_colour_is_for_terminals_that_want_it(self):
        self.assertIn(b"\x1b[", self.on_terminal())
        self.assertNotIn(b"\x1b", self.on_terminal(NO_COLOR="1"))
        self.assertNotIn(b"\x1b", self.on_terminal(TERM="dumb"))
        self.assertNotIn("\x1b", self.zenscope(*TOPDOWN).stdout)

    def test_progress_shows_on_a_terminal_and_is_wiped(self):
        ours, theirs = pty.openpty()
        command = [harness.ZENSCOPE, "trace", "--", "sh", "-c", "while sleep 0.1; do :; done"]
        screen = b""
        with subprocess.Popen(command, cwd=self.dir, stderr=theirs,
                              env={**os.environ, "TERM": "xterm", "NO_COLOR": ""}) as trace:
            for awaited in b"tracing: ", b"evidence":
                while awaited not in screen and select.select([ours], [], [], 60)[0]:
                    screen += os.read(ours, 4096)
                trace.terminate()
        os.close(ours)
        os.close(theirs)
        drawn = re.findall(rb"\x1b7.*?D *(.*?)\x1b8", screen.split(b"evidence")[0])
        self.assertRegex(drawn[0], rb"^tracing: .* instructions$")
        self.assertEqual(drawn[-1], b"")


class OutputFiles(Case):
    def test_links_and_modes_are_kept(self):
        real = self.dir / "folder" / "real"
        real.parent.mkdir()
        (self.dir / "link").symlink_to("folder/real")
        self.zenscope(*TOPDOWN, "-o", "link", umask=0o027)
        self.assertEqual(stat.S_IMODE(real.stat().st_mode), 0o640)
        real.chmod(0o604)
        self.zenscope(*TOPDOWN, "-o", "link", "--format", "json")
        self.assertTrue((self.dir / "link").is_symlink())
        self.assertEqual(stat.S_IMODE(real.stat().st_mode), 0o604)
        self.assertEqual(json.loads(real.read_text())["evidence"], "given")
        self.assertEqual(os.listdir(real.parent), ["real"])

    def test_a_failure_leaves_the_old_file(self):
        def small_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        (self.dir / "out").write_text("old")
        self.refused(*TOPDOWN, "-o", "out", status=1, says="too large", preexec_fn=small_files)
        self.refused("report", "absent", "-o", "out", status=1, says="absent")
        self.refused("trace", "-o", "out", "--", "absent", status=127, says="absent")
        self.refused("report", "out", "-o", "./out", status=2, says="is an input")
        self.refused("topdown", "--from", "out", "-o", "out", status=2, says="is an input")
        self.assertEqual((self.dir / "out").read_text(), "old")
        self.assertEqual(os.listdir(self.dir), ["out"])

    def test_an_interrupted_report_leaves_nothing(self):
        command = [harness.ZENSCOPE, "report", "-", "-o", "out"]
        with subprocess.Popen(command, cwd=self.dir, stdin=subprocess.PIPE) as report:
            # More than a pipe holds, so the write returns only once it is reading.
            report.stdin.write(b"\x89ZSTRACE" + bytes(1 << 20))
            report.stdin.flush()
            self.assertEqual(len(os.listdir(self.dir)), 1)
            report.terminate()
        self.assertEqual(report.returncode, -signal.SIGTERM)
        self.assertEqual(os.listdir(self.dir), [])

    def test_streams_are_written_through(self):
        expected = self.zenscope(*TOPDOWN).stdout
        self.assertEqual(self.zenscope(*TOPDOWN, "-o", "-").stdout, expected)
        script = '"$@" -o /dev/stdout >>log && "$@" -o /dev/fd/5 5>>log'
        self.run_command("sh", "-c", script, "sh", harness.ZENSCOPE, *TOPDOWN)
        self.assertEqual((self.dir / "log").read_text(), expected * 2)
        os.mkfifo(self.dir / "fifo")
        with open(os.open(self.dir / "fifo", os.O_RDONLY | os.O_NONBLOCK)) as fifo:
            self.zenscope(*TOPDOWN, "-o", "fifo")
            self.assertEqual(fifo.read(), expected)

    def test_write_errors_are_reported(self):
        self.refused(*TOPDOWN, "-o", "/dev/full", status=1, says="No space left")
        self.refused(*TOPDOWN, "-o", ".", status=1, says="Is a directory")
        self.refused(*TOPDOWN, status=1, says="cannot write", preexec_fn=lambda: os.close(1))
        self.refused(*COUNT, "-o", "no/such", "--", "touch", "ran", status=125, says="'no/such'")
        self.assertEqual(os.listdir(self.dir), [])

    def test_a_closed_pipe_ends_it_quietly(self):
        reader, writer = os.pipe()
        os.close(reader)
        result = subprocess.run([harness.ZENSCOPE, *TOPDOWN], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        self.assertEqual((result.returncode, result.stderr), (-signal.SIGPIPE, b""))


class UnderTrace(Case):
    launcher = ["trace"]

    def test_status_and_streams_are_the_programs(self):
        result = self.zenscope(*self.launcher, "sh", "-c", "cat; exit 7", input="in", status=7)
        self.assertEqual(result.stdout, "in")
        self.assertIn("evidence", result.stderr)
        self.zenscope(*self.launcher, "--", "sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)

    def test_a_program_that_cannot_start(self):
        for name, text, mode in [("data", "x", 0o644), ("orphan", "#!/no/such\n", 0o755),
                                 ("dos", "#!/bin/sh\r\n", 0o755)]:
            (self.dir / name).write_text(text, newline="")
            (self.dir / name).chmod(mode)
        for program, status, says in [
                ("./absent", 127, "no such file"), ("orphan", 127, "write ./orphan"),
                ("./orphan", 127, "'/no/such' is missing"), ("./dos", 127, "CRLF"),
                ("./data", 126, "not executable"), ("/", 126, "a directory")]:
            self.refused(*self.launcher, "--", program, status=status, says=says)

    def test_it_inherits_what_zenscope_was_given(self):
        def unusual():
            for number in signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD:
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
            os.umask(0o053)
            os.close(0)

        program = harness.compile_program("tests/shell/programs/inherited.c")
        for prepare in None, unusual:
            native = self.run_command(program, preexec_fn=prepare).stdout
            ours = self.zenscope(*self.launcher, "-o", "out", "--", program, preexec_fn=prepare)
            self.assertEqual(ours.stdout, native)

    def test_a_signal_reaches_the_program_and_the_result_is_kept(self):
        for number, send in (signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill):
            command = [harness.ZENSCOPE, *self.launcher, "-o", "out", "--", "cat"]
            with subprocess.Popen(
                    command, cwd=self.dir, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL, start_new_session=True,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as ours:
                os.write(ours.stdin.fileno(), b"ready\n")
                ours.stdout.readline()
                send(ours.pid, number)
                self.assertEqual(ours.wait(60), 128 + number)
            self.assertGreater((self.dir / "out").stat().st_size, 0)
            (self.dir / "out").unlink()


class UnderCount(UnderTrace):
    launcher = COUNT

    def setUp(self):
        super().setUp()
        probe = self.zenscope(*self.launcher, "-o", "/dev/null", "--", "true", status=None)
        if probe.returncode == 125 and re.search("paranoid|seccomp|perf_event", probe.stderr):
            self.skipTest(probe.stderr.strip())


class UnderSample(UnderCount):
    launcher = ["sample"]


if __name__ == "__main__":
    harness.main()
