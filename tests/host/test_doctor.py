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

    def test_self_test_fails_on_broken_hardware(self):
        for name in sorted(LBR):
            lane = self.lanes("root,erratum=1000", "--self-test", "--lane", name, status=1)[name]
            self.assertEqual((lane["available"], lane["self_test"]), (True, "failed"))
            self.assertIn("truncated", lane["detail"])

    def test_asking_for_a_closed_lane_fails(self):
        self.assertIn("silicon: ", self.simulated("zen2", "--lane", "lbr", status=1))


if __name__ == "__main__":
    main()
