"""An installed tree, moved elsewhere: the command, clients of the library, manuals, completion."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import harness

CLIENT = harness.ROOT / "tests/shell/programs/client.c"
FLAGS = ["-fsanitize=address,undefined"] if harness.SANITIZED else []

PROJECT = f"""
cmake_minimum_required(VERSION 3.20)
project(client C)
find_package(zenscope 0.1 REQUIRED)
foreach(kind zenscope static)
  add_executable(with-${{kind}} "{CLIENT}")
  target_link_libraries(with-${{kind}} zenscope::${{kind}})
endforeach()
"""

BASH = """
source "$1"; shift
compopt() { echo "($2)"; }
COMP_WORDS=(zenscope "$@") COMP_CWORD=$#
_zenscope
echo "${COMPREPLY[@]}"
"""

# Completion runs only under the line editor, so this types into a shell on a terminal.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'zenscope() { print -r -- "$*" >>typed }'
shift
for line; do zpty -w shell "zenscope $line"; done
zpty -w shell exit
zpty -r shell >screen
exit 0
"""


class Installed(harness.Case):
    @classmethod
    def setUpClass(cls):
        scratch = Path(tempfile.mkdtemp(prefix="zenscope-test-"))
        cls.addClassCleanup(shutil.rmtree, scratch)
        subprocess.run(["cmake", "--install", harness.BUILD, "--prefix", scratch / "first"],
                       check=True, stdout=subprocess.DEVNULL)
        cls.prefix = (scratch / "first").rename(scratch / "moved")

    def pkg_config(self, *flags):
        path = next(self.prefix.rglob("zenscope.pc")).parent
        environment = {**os.environ, "PKG_CONFIG_PATH": str(path)}
        return shlex.split(self.run_command("pkg-config", *flags, "zenscope", env=environment).stdout)

    def check_client(self, program, shared):
        self.assertEqual(self.run_command(program).stdout, "1\n")
        self.assertEqual("libzenscope" in self.run_command("readelf", "-d", program).stdout, shared)

    def test_the_command_traces_and_reports(self):
        zenscope = self.prefix / "bin/zenscope"
        self.run_command(zenscope, "trace", "--", "true")
        page = self.run_command(zenscope, "report", "zenscope.trace", "--format", "html").stdout
        self.assertIn('"evidence":"exact"', page)

    def test_pkg_config_is_enough(self):
        self.run_command("gcc", *FLAGS, CLIENT, *self.pkg_config("--cflags", "--libs"))
        self.check_client("./a.out", shared=True)
        whole = ["-Wl,--whole-archive", "-l:libzenscope.a", "-Wl,--no-whole-archive,--as-needed"]
        self.run_command("gcc", *FLAGS, CLIENT, *whole,
                         *self.pkg_config("--static", "--cflags", "--libs"))
        self.check_client("./a.out", shared=False)

    def test_the_cmake_package(self):
        (self.dir / "CMakeLists.txt").write_text(PROJECT)
        self.run_command("cmake", ".", f"-DCMAKE_PREFIX_PATH={self.prefix}",
                         f"-DCMAKE_C_FLAGS={' '.join(FLAGS)}")
        self.run_command("cmake", "--build", ".")
        self.check_client("./with-zenscope", shared=True)
        self.check_client("./with-static", shared=False)

    def test_each_header_stands_alone_in_c_and_cxx(self):
        headers = list((self.prefix / "include").rglob("*.h"))
        self.assertGreater(len(headers), 3)
        for language, standard in ("c", "c11"), ("c++", "c++11"):
            self.run_command("gcc", "-fsyntax-only", "-Wall", "-Wextra", "-Werror",
                             f"-std={standard}", "-x", language, *self.pkg_config("--cflags"),
                             *headers)

    def test_manual_pages_have_every_option(self):
        groff = self.need("groff")
        pages = sorted((self.prefix / "share/man/man1").iterdir())
        self.assertGreater(len(pages), 8)
        for page in pages:
            shown = self.run_command(groff, "-man", "-ww", "-Tascii", "-P-cbou", page)
            self.assertEqual(shown.stderr, "", page.name)
            usage = self.zenscope(*page.stem.split("-")[1:], "--help").stdout
            for option in re.findall(r"--[a-z][a-z-]*", usage):
                self.assertIn(option, shown.stdout, page.name)

    def test_bash_completion(self):
        script = self.prefix / "share/bash-completion/completions/zenscope"
        for words, expected in [
                (["rep"], "report"), (["report", "--vi"], "--view"),
                (["report", "--view", "co"], "coverage"), (["report", "--view", "=", "fu"], "functions"),
                (["report", "--format", "l"], "lcov llvm"), (["diff", "--format", "l"], ""),
                (["report", ""], "(default)"), (["trace", "-o", ""], "(default)"),
                (["trace", "--limit", "5", "--mem"], "--memory"),
                (["trace", "--", "pkg-confi"], "(filenames) pkg-config"),
                (["trace", "--", "ls", "--mem"], "(default)")]:
            offered = self.run_command("bash", "-c", BASH, "bash", script, *words).stdout.split()
            self.assertEqual(sorted(set(offered)), expected.split(), words)

    def test_zsh_completion(self):
        cases = {"rep\t": "report", "report --vi\tcov\t": "report --view=coverage",
                 "report uniq\t": "report unique.trace", "trace --mem\t": "trace --memory",
                 "trace --memory -- pkg-confi\t": "trace --memory -- pkg-config"}
        (self.dir / "unique.trace").touch()
        self.run_command(self.need("zsh"), "-f", "-c", ZSH, "zsh",
                         self.prefix / "share/zsh/site-functions", *cases)
        self.assertEqual((self.dir / "typed").read_text().splitlines(), list(cases.values()))


class Package(harness.Case):
    def test_the_deb_depends_on_what_it_loads(self):
        if harness.SANITIZED:
            self.skipTest("a sanitized build is not packaged")
        for tool in "dpkg-shlibdeps", "file":
            self.need(tool)
        self.run_command("cpack", "--config", harness.BUILD / "CPackConfig.cmake", "-B", self.dir)
        deb, = self.dir.glob("zenscope_*_amd64.deb")
        depends = self.run_command("dpkg-deb", "--field", deb, "Depends").stdout
        self.run_command("dpkg-deb", "--extract", deb, "root")
        zenscope = self.dir / "root/usr/bin/zenscope"
        needed = re.findall(r"NEEDED.*\[(.*)\]", self.run_command("readelf", "-d", zenscope).stdout)
        self.assertIn("libc.so.6", needed)
        for line in self.run_command("dpkg-query", "--search", *(f"*/{n}" for n in needed)).stdout.splitlines():
            if ":amd64:" in line:
                self.assertIn(line.split(":")[0], re.findall(r"[^\s,]+", depends))
        self.run_command(zenscope, "trace", "--", "true")
        self.assertTrue((self.dir / "root/usr/share/man/man1/zenscope-trace.1.gz").exists())
        self.assertNotIn("rpath", next(self.dir.glob("root/**/zenscope.pc")).read_text())


if __name__ == "__main__":
    harness.main()
