"""Files as the process saw them: in a container, deleted, replaced, or in perf's cache."""

import os
import shutil
import time

import harness
from naming import Case, program

NO_ID = "-Wl,--build-id=none"
ROUNDS = 100_000_000


def stir(name, *flags):
    return program("stir.c", f"-DHOT={name}", *flags)


class Containers(Case):
    def boxed(self, source, script):
        """A command whose `box/app` is `source`, while ours is another program."""
        (self.dir / "box").mkdir(exist_ok=True)
        shutil.copy(stir("outside", NO_ID), self.dir / "box/app")
        unshare = (self.need("unshare"), "-m", *(("-r",) if os.geteuid() else ()))
        if self.run_command(*unshare, "mount", "-t", "tmpfs", "none", "box", status=None).returncode:
            self.skipTest("this user may not make a mount namespace")
        return (*unshare, "sh", "-c", f"mount -t tmpfs none box && cp {source} box/app && {script}")

    def test_names_outlive_the_container(self):
        for flags in ((), (NO_ID,)):
            with self.subTest(flags=flags):
                process = self.start(*self.boxed(stir("inside", *flags), "echo && exec box/app 0"))
                while not os.readlink(f"/proc/{process.pid}/exe").endswith("box/app"):
                    time.sleep(0.01)
                recordings = [self.record(verb, "--pid", process.pid, "--duration", 0.2) for verb in ("sample", "trace")]
                self.assertIn("stir_bits", self.costs(recordings[0], "--inlines"))
                process.kill()
                process.wait()
                for recording in recordings:
                    self.assertEqual(self.hottest(recording), "inside")
                    self.assertNotIn("outside", self.costs(recording, "--inlines"))

    def test_a_launched_container_is_unwound(self):
        survey = self.record("sample", "-g", "--", *self.boxed(stir("inside", "-fno-optimize-sibling-calls"), f"box/app {2 * ROUNDS}"))
        self.assertRegex(self.zenscope("report", survey, "--format", "folded").stdout, r"(?m)^_start;.*;main;inside \d+$")


class Replaced(Case):
    def test_a_program_that_deletes_itself(self):
        for verb in ("trace", "sample"):
            for flags in ((), (NO_ID,)):
                with self.subTest(verb=verb, flags=flags):
                    shutil.copy(stir("gone", *flags), self.dir / "app")
                    recording = self.record(verb, "--", "./app", 2 * ROUNDS if verb == "sample" else 100_000, "app")
                    shutil.copy(stir("later", *flags), self.dir / "app")
                    self.assertEqual(self.hottest(recording, "--module", "app"), "gone")

    def test_two_programs_from_one_path(self):
        for flags, clear in (((), "rm app"), ((NO_ID,), "rm app"), ((NO_ID,), ":")):
            with self.subTest(flags=flags, clear=clear):
                script = f"cp {stir('first', *flags)} app; ./app {2 * ROUNDS}; {clear}; cp {stir('second', *flags)} app; ./app {ROUNDS}"
                costs = self.costs(self.record("sample", "--", "sh", "-c", script), "--module", "app")
                self.assertEqual({name for name, _ in costs.most_common(2)}, {"first", "second"})

    def test_a_large_program_that_is_overwritten_keeps_its_names_in_a_trace(self):
        script = f"cp {stir('first', '-static')} app; truncate -s 2M app; ./app 100000; cp {stir('second')} app"
        self.assertEqual(self.hottest(self.record("trace", "--", "sh", "-c", script), "--module", "app"), "first")

    def test_a_rebuilt_program_without_a_build_id_lends_no_names(self):
        for record in (lambda *command: self.record("sample", "--", *command), self.perf_record):
            shutil.copy(stir("first", NO_ID), self.dir / "app")
            survey = record("./app", ROUNDS // 4)
            self.assertEqual(self.hottest(survey), "first")
            time.sleep(0.02)
            shutil.copy(stir("second", NO_ID), self.dir / "app")
            self.assertEqual(self.hottest(survey), "[unknown]")
            self.assertIn("app has changed since the recording", self.notes(survey))

    def test_a_program_in_memory(self):
        script = ("import os, sys; fd = os.memfd_create('app'); os.write(fd, open(sys.argv[1], 'rb').read());"
                  f"os.execve(fd, ['app', '{2 * ROUNDS}'], {{}})")
        self.assertEqual(self.hottest(self.record("sample", "--", "python3", "-S", "-c", script, stir("loaded"))), "loaded")

    def test_perf_reads_a_recording_with_stored_names(self):
        shutil.copy(stir("gone"), self.dir / "app")
        survey = self.record("sample", "--", "./app", ROUNDS, "app")
        samples = self.run_command(self.need("perf"), "script", "-i", survey, "-F", "tid").stdout.split()
        self.assertEqual(len(samples), self.json("report", survey)["samples"])

    def test_perfs_build_id_cache_and_archive(self):
        shutil.copy(stir("cached"), self.dir / "app")
        survey = self.perf_record("./app", ROUNDS // 4)
        (self.dir / "app").unlink()
        shutil.copy(stir("rebuilt"), self.dir / "app")
        self.assertIn("stir_bits", self.costs(survey, "--inlines"))
        self.assertEqual(self.hottest(survey), "cached")
        (self.dir / ".debug").rename(self.dir / "unpacked")
        self.assertEqual(self.hottest(survey), "[unknown]")
        self.assertEqual(self.hottest(survey, "--symfs", "unpacked"), "cached")


if __name__ == "__main__":
    harness.main()
