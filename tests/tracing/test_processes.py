"""Many processes share their code in a trace, and each keeps its own addresses."""

import harness
from tracing import BACKENDS, Case

SOURCE = """
long total;
__attribute__((noipa)) void NAME(long rounds) { while (rounds--) *(volatile long *)&total += rounds; }
int main(int argc, char **argv) {
    NAME(ROUNDS);
    if (argc > 1) *(volatile char *)argv[argc] = 0;
    __builtin_printf("%lx\\n", (long)&total);
}
"""


class Processes(Case):
    def build(self, name, rounds, *flags):
        (self.dir / "job.c").write_text(SOURCE)
        self.run_command("gcc", "-O1", "-fPIE", "-pie", f"-DNAME={name}", f"-DROUNDS={rounds}", *flags,
                         "job.c", "-o", name)

    def repeat(self, times, command, *options):
        script = f"i=0; while [ $i -lt {times} ]; do {command}; i=$((i + 1)); done"
        return self.trace("sh", "-c", script, options=options).stdout

    def test_code_is_stored_once(self):
        self.build("alpha", 10)
        for options in ((), ("--memory",)):
            with self.subTest(options=options):
                stored = []
                for times in (2, 8):
                    self.repeat(times, "cp alpha app; ./app; rm app", *options)
                    dump = self.json("dump", "t", "--last", 1)
                    stored.append((len(dump["modules"]), dump["ids"]))
                self.assertEqual(stored[1][0], stored[0][0])
                self.assertLess(stored[1][1], 1.5 * stored[0][1])

    def test_each_process_keeps_its_data_addresses(self):
        self.build("alpha", 3)
        for backend in BACKENDS:
            with self.subTest(backend=backend):
                printed = self.repeat(3, "./alpha", "--memory", "--backend", backend, "--function", "alpha")
                written = []
                for thread in (1, 2, 3):
                    listed = self.run_command(harness.BUILD / "tests" / "list-accesses", "t", thread).stdout
                    written += {line.split()[1] for line in listed.splitlines() if line.endswith(" 1")}
                self.assertEqual(written, printed.split())

    def test_dump_has_each_process_at_its_own_addresses(self):
        self.build("alpha", 3)
        printed = self.repeat(3, "./alpha", "--function", "alpha").split()
        total = int(self.run_command("nm", "-P", "alpha").stdout.split("total B ")[1].split()[0], 16)
        rows = self.csv("dump", "t")
        biases = {row["thread"]: int(row["runtime_address"], 16) - int(row["address"], 16)
                  for row in rows if row["function"] == "alpha"}
        self.assertEqual([f"{bias + total:x}" for bias in biases.values()], printed)

    def test_a_crash_is_placed_in_a_later_process(self):
        self.build("alpha", 3, "-g")
        crashes = []
        for command in (["./alpha", "crash"], ["sh", "-c", "./alpha; exec ./alpha crash"]):
            self.trace(*command, status=139)
            crash = self.json("report", "t", "--view", "crash")
            crashes.append([crash[key] for key in ("function", "address", "instruction", "line")])
        self.assertEqual(crashes[1], crashes[0])
        self.assertEqual(crashes[0][0], "main")

    def test_two_programs_from_one_path_without_a_build_id(self):
        alone = {}
        for name, rounds in (("alpha", 1000), ("beta", 3000)):
            self.build(name, rounds, "-Wl,--build-id=none")
            self.trace(f"./{name}")
            alone[name] = self.functions()[name]
        self.trace("sh", "-c", "cp alpha app; ./app; rm app; cp beta app; ./app")
        self.assertEqual({name: self.functions()[name] for name in alone}, alone)
        modules = [m for m in self.summary()["modules"] if m["module"] == "app"]
        self.assertEqual([m["build_id"] or "" for m in modules], ["", ""])


if __name__ == "__main__":
    harness.main()
