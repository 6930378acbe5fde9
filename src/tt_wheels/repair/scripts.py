"""Programs that move from the wheel's scripts into site-packages, where they can reach their libraries."""

import posixpath
from collections.abc import Sequence

from tt_wheels.repair.plan import Node, RepairPlan
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import data_scheme, in_site_packages

_LAUNCHER = """\
#!python
import os
import signal
import sys
from importlib.metadata import distribution

# Python ignores these two signals, and the program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(distribution({project!r}).locate_file({member!r}), sys.argv)
"""


def _moved(plan: RepairPlan) -> list[Node]:
    return [node for node in plan.nodes if node.is_moved]


def _siblings(plan: RepairPlan) -> list[str]:
    """Return the scripts that stay in their place."""
    moved = {node.file.name for node in _moved(plan)}
    return [name for name in sorted(plan.wheel.members) if data_scheme(name) == "scripts" and name not in moved]


def _works_as_a_copy(plan: RepairPlan, name: str) -> bool:
    if plan.wheel.members[name].head.startswith(b"#!python"):  # only an installer can complete that line
        return False
    return not any(node.member == name and node.after.search_path for node in plan.nodes)


def add_launchers(plan: RepairPlan) -> None:
    """Put a launcher in each moved program's place, and copy the other scripts, which it may look for beside itself."""
    wheel = plan.wheel
    moved = _moved(plan)
    if not moved:
        return
    for name in _siblings(plan):
        if _works_as_a_copy(plan, name):
            path_in_scripts = name.split("/", 2)[2]
            wheel.put(f"{plan.scripts_folder}/{path_in_scripts}", wheel.on_disk(name), executable=True)
    for node in moved:
        launcher = _LAUNCHER.format(project=wheel.name, member=node.member)
        wheel.put(node.file.name, launcher.encode(), executable=True)


def _out_of_reach(wheel: Wheel, scripts: Sequence[str]) -> list[str]:
    names = [*map(posixpath.basename, scripts), *(name for name, _ in metadata.scripts(wheel))]
    if any(data_scheme(name) == "data" and not in_site_packages(name) for name in wheel.members):
        names.append("the files of .data/data")
    return names


def warnings(plan: RepairPlan) -> list[str]:
    """Return a warning for each moved program that leaves files behind."""
    moved = _moved(plan)
    if not moved:
        return []
    left_behind = [name for name in _siblings(plan) if not _works_as_a_copy(plan, name)]
    lost = ", ".join(_out_of_reach(plan.wheel, left_behind))
    if not lost:
        return []
    return [
        f"{node.file.name} now runs from {plan.scripts_folder}, and cannot find {lost} relative to its own file"
        for node in moved
    ]
