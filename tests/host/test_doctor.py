"""`zenscope doctor`, on this machine and on simulated ones."""

import json
import os
from pathlib import Path

from harness import ZENSCOPE_SIM, Case, main

EVERYWHERE = {"recompile", "step", "ptrace"}
LBR = {"lbr", "lbr-snapshot", "lbr-msr"}
CORE = {"counters", "cycles"}


class Doctor(Case):
    def simulated(self, machine, *arguments, status=0):
        environment = {**os.environ, "ZS_SIM": machine}
        return self.run_command(ZENSCOPE_SIM, "doctor", *arguments, env=environment, status=status).stdout

    def lanes(self, machine, *arguments, status=0):
        text = self.simulated(machine, *arguments, "--format", "json", status=status)
        return {lane["name"]: lane for lane in json.loads(text)["lanes"]}

    def test_this_machine(self):
        if "amd_lbr_v2" in Path("/proc/cpuinfo").read_text():
            self.skipTest("doctor would open this machine's MSR device")
        rows = self.csv("doctor")
        self.assertLessEqual(EVERYWHERE | LBR | CORE | {"ibs", "brs", "timer"}, {row["name"] for row in rows})
        for row in rows:
            self.assertEqual(row["available"] == "false", bool(row["reason"]), row)

    def test_the_lanes_that_need_no_hardware_pass_here(self):
        for name in sorted(EVERYWHERE):
            (lane,) = self.json("doctor", "--self-test", "--lane", name)["lanes"]
            self.assertEqual(lane["self_test"], "passed", lane)

    def test_each_machine_offers_its_own_lanes_and_explains_the_rest(self):
        machines = {
            "zen5,root": LBR | CORE | {"ibs"},
            "zen4,user,kernel=6.14": CORE | {"lbr", "ibs"},
            "zen3,root": CORE | {"ibs", "brs"},
            "zen2,user": CORE,
            "icelake,root": CORE,
            "zen5,guest,root": CORE,
            "zen5,nopmu,root": set(),
            "zen5,paranoid=3": set(),
            "zen5,seccomp": set(),
        }
        for machine, expected in machines.items():
            with self.subTest(machine):
                lanes = self.lanes(machine)
                # The timer is the real kernel's, so it depends on who runs the test.
                offered = {name for name, lane in lanes.items() if lane["available"]} - {"timer"}
                self.assertEqual(offered, expected | EVERYWHERE)
                for name in lanes.keys() - offered - {"timer"}:
                    self.assertRegex(lanes[name]["reason"], "^(silicon|hypervisor|kernel|privilege|seccomp): ")
                    self.assertTrue(lanes[name]["remedy"], lanes[name])

    def test_text_gives_the_gate_the_fix_and_what_still_works(self):
        text = self.simulated("zen5,nopmu,model=0x30")
        for part in ["lbr, lbr-snapshot, lbr-msr", "hypervisor: ", "fix: ", "count --exact", "assuming Zen 5"]:
            self.assertIn(part, text)

    def test_self_test_passes_on_sound_hardware(self):
        lanes = self.lanes("zen5,root", "--self-test")
        self.assertEqual(lanes["brs"]["self_test"], "skipped")
        for name in LBR | CORE | {"ibs"}:
            self.assertEqual(lanes[name]["self_test"], "passed", lanes[name])

    def self_test(self, machine, name, status=0):
        return self.lanes(machine, "--self-test", "--lane", name, status=status)[name]

    def test_self_test_reports_the_skid(self):
        """The simulated skid is 10 to 300 unless it is given, and the interrupt may land a little later."""
        for machine, expected in [("user", r"^skid of \d\d to ([12]\d\d|30[0-3]) branches .* the frozen stack misses.*truncated \(skid\)"),
                                  ("user,user_freeze=0", r"with the stack running.*truncated \(skid\)"),
                                  ("user,freeze=0,skid=4,miscount=0", r"^skid of 0 to [4-7] .*; 222 instructions in the known")]:
            self.assertRegex(self.self_test(machine, "lbr")["detail"], expected)

    def test_self_test_fails_for_a_wrong_trace_and_not_for_a_truncated_one(self):
        for name in sorted(LBR):
            lane = self.self_test("root,wrong_path=1000,erratum=1000", name)
            self.assertEqual(lane["self_test"], "passed")
            self.assertIn("truncated", lane["detail"])
        for name in ["lbr-snapshot", "lbr-msr"]:
            lane = self.self_test("root,forget=500", name, status=1)
            self.assertEqual((lane["available"], lane["self_test"]), (True, "failed"))
            self.assertIn("a trace is wrong", lane["detail"])

    def test_an_old_kernel_is_the_gate_of_the_snapshot(self):
        lane = self.lanes("root,kernel=6.8", "--self-test")["lbr-snapshot"]
        self.assertEqual((lane["self_test"], lane["reason"][:8]), ("skipped", "kernel: "))
        self.assertIn("6.10", lane["remedy"])

    def test_asking_for_a_closed_lane_fails(self):
        self.assertIn("silicon: ", self.simulated("zen2", "--lane", "lbr", status=1))


if __name__ == "__main__":
    main()
