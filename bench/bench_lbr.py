#!/usr/bin/env python3
"""How far each LBR lever reaches. The hardware is simulated, so these are not measurements."""

import subprocess
from typing import NamedTuple

from measure import BUILD, table


class Setting(NamedTuple):
    lane: str
    data_size: int = 0
    period: int = 0
    branch_filter: bool = False
    machine: str = "root"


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


def lanes() -> None:
    settings = {
        "lbr-snapshot": Setting("lbr-snapshot"),
        "lbr-snapshot, branch_filter": Setting("lbr-snapshot", branch_filter=True),
        "lbr-msr": Setting("lbr-msr"),
        "lbr-msr, branch_filter": Setting("lbr-msr", branch_filter=True),
        "lbr, frozen stack": Setting("lbr"),
        "lbr, running stack": Setting("lbr", machine="root,freeze=0"),
        "lbr, running stack, skid under 5": Setting("lbr", machine="root,freeze=0,skid=4"),
    }
    rows = []
    for name, setting in settings.items():
        result = reach(setting)
        rows.append([name, f"{result.complete:,}", f"{result.kept:,}", result.reason])
    table("LBR, simulated: instructions of a loop with one direct jump",
          ["lane", "complete 9 times in 10", "kept of 4,002", "reason"], rows)


if __name__ == "__main__":
    subprocess.run(["cmake", "--build", BUILD, "--target", "lbr-reach"], check=True,
                   stdout=subprocess.DEVNULL)
    lanes()
