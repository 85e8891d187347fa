"""What the end-to-end tests share: paths, a scratch folder, compiling programs, running zenscope."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ZS_BUILD_DIR", ROOT / "build"))
ZENSCOPE = BUILD / "zenscope"
ZENSCOPE_SIM = BUILD / "tests" / "zenscope-sim"
CORPUS = ROOT.parent / "shared" / "corpus"
SANITIZED = "ZS_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
CHROMIUM_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                  "--disable-background-networking", "--disable-component-update",
                  *(["--no-sandbox"] if os.geteuid() == 0 else [])]

main = unittest.main


def compile_program(sources, *flags):
    """Builds sources (relative to the project, or absolute) once and returns the program's path."""
    paths = [ROOT / s for s in ([sources] if isinstance(sources, (str, Path)) else sources)]
    headers = sorted(h for p in paths for h in p.parent.glob("*.h"))
    key = repr((paths, flags)).encode() + b"".join(p.read_bytes() for p in paths + headers)
    program = BUILD / "programs" / hashlib.sha256(key).hexdigest()[:16] / paths[0].stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        compiler = "g++" if any(p.suffix == ".cc" for p in paths) else "gcc"
        partial = program.with_suffix(f".{os.getpid()}")
        command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", *paths, *flags]
        subprocess.run([*command, "-o", partial], check=True)
        partial.rename(program)
    elif program.stat().st_mtime < max(p.stat().st_mtime for p in paths + headers):
        program.touch()  # or reports would take its sources for changed
    return program


class Case(unittest.TestCase):
    """Each test runs its commands in a scratch folder of its own, self.dir."""

    def setUp(self):
        self.dir = Path(tempfile.mkdtemp(prefix="zenscope-test-"))
        self.addCleanup(shutil.rmtree, self.dir, ignore_errors=True)

    def need(self, program):
        return shutil.which(program) or self.skipTest(f"{program} is not installed")

    def need_events(self, *command):
        """Skips the test if a gate of this machine refuses the command, and fails it for any other cause."""
        probe = self.zenscope(*command, "-o", "/dev/null", "--", "true", status=None)
        if probe.returncode and re.search("privilege:|seccomp:|kernel:", probe.stderr):
            self.skipTest(probe.stderr.strip())
        self.assertEqual(probe.returncode, 0, probe.stderr)

    def need_corpus(self):
        return CORPUS if CORPUS.is_dir() else self.skipTest("the corpus of recordings is absent")

    def run_command(self, *command, status=0, **options):
        """Runs a command and checks its exit status, unless status is None."""
        options = {"cwd": self.dir, "timeout": int(os.environ.get("ZS_TIMEOUT", 120)), "errors": "surrogateescape", **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run([str(c) for c in command], capture_output=True, **options)
        if status is not None:
            self.assertEqual(result.returncode, status, f"{command}\n{result.stderr}")
        return result

    def build_go(self, source, name, *flags):
        environment = {**os.environ, "GOCACHE": str(BUILD / "go-cache"), "GOFLAGS": ""}
        self.run_command(self.need("go"), "build", "-o", name, *flags, ROOT / source, env=environment)

    def browse(self, page):
        """The page's elements as HTML, after headless Chromium has run its scripts."""
        path = self.dir / "page.html"
        path.write_text(page)
        return self.run_command(self.need("chromium"), *CHROMIUM_FLAGS, f"--user-data-dir={self.dir}/profile",
                                "--virtual-time-budget=1000", "--dump-dom", path.as_uri()).stdout

    def zenscope(self, *arguments, **options):
        return self.run_command(ZENSCOPE, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.zenscope(*arguments, "--format", "json", **options).stdout)

    def csv(self, *arguments, **options):
        text = self.zenscope(*arguments, "--format", "csv", **options).stdout
        return list(csv.DictReader(io.StringIO(text)))
