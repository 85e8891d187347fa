"""A process takes over the translations of an earlier run of its program, at other addresses."""

import os
import shlex

import harness
from tracing import NOW, SEEDS, Case, program

HOST = """
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        long (*step)(long) = dlsym(library, "step"), sum = 0;
        for (long n = 0; n < 1000000; n++) sum += step(n);
        printf("%ld\\n", sum);
        dlclose(library);
    }
}
"""
CACHE_INODE = "grep -m1 memfd:zenscope /proc/self/maps"


class Reuse(Case):
    def script(self, *commands):
        return "sh", "-c", "; ".join(shlex.join(map(str, command)) for command in commands)

    def cache_inodes(self, script):
        return [line.split()[4] for line in self.trace("sh", "-c", script).stdout.splitlines()]

    def test_the_next_run_has_the_same_cache(self):
        first, second = self.cache_inodes(f"{CACHE_INODE}; {CACHE_INODE}")
        self.assertEqual(first, second)

    def test_a_process_that_gave_up_privileges_leaves_no_cache(self):
        if os.geteuid() != 0:
            self.skipTest("only root can change its user")
        for user, is_reused in ((0, True), (65534, False)):
            job = f"perl -e 'system qq({CACHE_INODE.replace('self', '$$')}); $< = $> = {user}'"
            first, second = self.cache_inodes(f"{job}; {job}")
            self.assertEqual(first == second, is_reused)

    def test_random_programs_list_what_the_stepper_does(self):
        for seed in range(SEEDS):
            with self.subTest(seed=seed):
                binary = self.random_program(seed)
                once = self.assert_matches_reference("once_more", binary, 1, backends=())
                hot = (binary, 30_000_000 // len(once))
                expected = self.assert_matches_reference("once_more", *hot, backends=())
                self.assert_followed(*self.script((binary, 1), hot, (*hot, 120), hot))
                for thread in (3, 4):
                    self.assert_thread_holds(expected, thread)

    def test_real_programs_count_as_in_their_first_run(self):
        (self.dir / "text").write_text("".join(f"{n * 7919 % 10007}\n" for n in range(20000)))
        command = ("gzip", "-9", "-k", "-f", "text")
        self.run_command(*command)
        self.assert_followed(*self.script(command, command, command))
        first, *later = (self.csv("report", "t", "--view", "blocks", "--module", "gzip", "--thread", n) for n in (1, 2, 3))
        self.assertGreater(len(first), 100)
        self.assertEqual(later, [first, first])

    def library(self, name, factor):
        (self.dir / "step.c").write_text(f"long step(long n) {{ return n * {factor}; }}")
        self.run_command("gcc", "-O1", "-shared", "-fPIC", "-Wl,--build-id=0x1234", "step.c", "-o", name)

    def build_host(self):
        (self.dir / "host.c").write_text(HOST)
        self.run_command("gcc", "-O1", "host.c", "-o", "host")
        self.library("a.so", 1001)
        self.library("b.so", 1003)

    def test_other_code_at_the_same_address_is_not_mistaken(self):
        self.build_host()
        script = self.script(("./host", "./a.so"), ("./host", "./b.so"), ("./host", "./b.so", "./a.so", "./b.so"))
        self.assert_followed("setarch", "-R", *script)
        self.assertEqual(self.entries("step") % 1000000, 0)

    def test_a_library_that_was_patched_in_place_is_translated_again(self):
        self.build_host()
        self.assert_followed("sh", "-c", "cat a.so >c.so; ./host ./c.so; cat b.so >c.so; ./host ./c.so")

    def test_forked_children_follow_each_other(self):
        self.assert_followed("sh", "-c", "for i in 1 2 3 4; do (echo $((i * i))) | (read n; echo $n); done")

    def test_faults_and_wild_branches_have_this_runs_addresses(self):
        command = (program("signals.c", NOW), "faults")
        expected = self.assert_matches_reference("faults", *command, backends=())
        self.assert_followed(*self.script(command, command, command))
        self.assert_thread_holds(expected, 3)


if __name__ == "__main__":
    harness.main()
