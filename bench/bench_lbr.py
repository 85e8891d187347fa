#!/usr/bin/env python3
"""How far each LBR lever reaches. The hardware is simulated, so these are not measurements."""

import subprocess
from typing import NamedTuple

from measure import BUILD, table

# The kernel's default allows 100 interrupts a tick, and these runs are far shorter than a tick.
THROTTLED = "root,tick=1000000000"
UNTHROTTLED = "root"


class Setting(NamedTuple):
    lane: str
    data_size: int = 0
    period: int = 0
    branch_filter: bool = False
    machine: str = UNTHROTTLED


class Reach(NamedTuple):
    complete: int
    kept: int
    reason: str


def reach(setting: Setting) -> Reach:
    command = [BUILD / "tests" / "lbr-reach", setting.machine, setting.lane, setting.data_size,
               setting.period, int(setting.branch_filter)]
    output = subprocess.run([str(word) for word in command], check=True, text=True,
                            stdout=subprocess.PIPE).stdout
    complete, kept, reason = output.split()
    return Reach(int(complete), int(kept), reason)


def one_window() -> None:
    rows = []
    for lane in ["lbr-snapshot", "lbr-msr"]:
        full, reduced = reach(Setting(lane)), reach(Setting(lane, branch_filter=True))
        rows.append([lane, str(full.kept), str(reduced.kept), f"{reduced.kept / full.kept:.2f}",
                     str(full.complete), str(reduced.complete)])
    table("LBR, simulated: instructions in one window, on a loop with one direct jump",
          ["lane", "per window", "with branch_filter", "ratio", "longest complete",
           "with branch_filter"], rows)


def sampled() -> None:
    settings = {
        "defaults": Setting("lbr", machine=THROTTLED),
        "lbr_period 4": Setting("lbr", period=4, machine=THROTTLED),
        "lbr_period 15": Setting("lbr", period=15, machine=THROTTLED),
        "no throttling": Setting("lbr"),
        "no throttling, data_size 4 MiB": Setting("lbr", data_size=4 << 20),
        "no throttling, lbr_period 15": Setting("lbr", period=15),
    }
    rows = []
    for name, setting in settings.items():
        result = reach(setting)
        rows.append([name, f"{result.complete:,}", result.reason])
    table("LBR, simulated: the longest complete sampled trace of the same loop",
          ["setting", "instructions", "what ends it"], rows)


if __name__ == "__main__":
    subprocess.run(["cmake", "--build", BUILD, "--target", "lbr-reach"], check=True,
                   stdout=subprocess.DEVNULL)
    one_window()
    sampled()
