"""Put the real ttnn on a mock cluster, and run the host side of operations there."""

import functools
import re
from dataclasses import dataclass

from tt_wheels.errors import MissingOnHost
from tt_wheels.shipped import RECIPES
from tt_wheels.smoke.venv import ProbeFailed, Venv
from tt_wheels.tenstorrent import sfpi, stand_in
from tt_wheels.tenstorrent.environment import PROBES, QUIET

VALUES = [float(number % 251) for number in range(32 * 64)]  # two tiles, each value exact in bfloat16
_SLOW_DISPATCH = {"TT_METAL_SLOW_DISPATCH_MODE": "1"}
_MISSING_KERNEL = re.compile(r"Kernel file (\S+) doesn't exist")


@dataclass(frozen=True)
class Cluster:
    mesh: str
    """Its name for MESH_DEVICE and, in lower case, of its file."""
    chips: int
    kind: str
    """What ttnn calls it."""


CLUSTERS = {
    "p150": Cluster("P150", 1, "P150"),
    "p300": Cluster("P300", 2, "P300"),
    "p150x4": Cluster("P150x4", 4, "P150_X4"),
    "p300x2": Cluster("P300x2", 4, "P300_X2"),  # QuietBox 2
    "n150": Cluster("N150", 1, "N150"),
    "n300": Cluster("N300", 2, "N300"),
}


@dataclass(frozen=True)
class Trial:
    """What ttnn did on one mock."""

    devices: int
    cluster: str
    values: list[float]
    opened: int
    errors: dict[str, str | None]
    """For each operation, what it raised."""
    slow_dispatch: bool


def missing_kernel(output: str) -> str | None:
    found = _MISSING_KERNEL.search(output)
    if not found:
        return None
    return found[1]


def error_summary(error: str) -> str:
    """ttnn's errors end in a native backtrace of many lines."""
    return " ".join(error.partition("backtrace:")[0].split())


def mock_env(venv: Venv, cluster: str, *, slow_dispatch: bool = False) -> dict[str, str]:
    """ttnn is given a root of links to the wheel's files, with the stand-in as its compiler."""
    package = venv.root_of("ttnn") / "ttnn"
    if not (package / "tt_metal").is_dir() and venv.request.existing:
        raise MissingOnHost("the mock needs a ttnn that was installed from a wheel")
    root = venv.new_folder()
    needed = sfpi.needed_by(wheel.path for wheel in venv.request.wheels.values())
    stand_in.install(root / "runtime/sfpi", needed)
    for name in ("tt_metal", "ttnn", "runtime/hw"):
        (root / name).symlink_to(package / name)
    env = dict(QUIET)
    env["TT_METAL_RUNTIME_ROOT"] = str(root)
    env["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(RECIPES / f"clusters/{cluster}.yaml")
    if slow_dispatch:
        env.update(_SLOW_DISPATCH)
    return env


def _run(venv: Venv, cluster: str, *, slow_dispatch: bool) -> Trial:
    env = mock_env(venv, cluster, slow_dispatch=slow_dispatch)
    answer = venv.probe(PROBES / "mock_cluster.py", env, values=VALUES)
    return Trial(**answer, slow_dispatch=slow_dispatch)


@functools.cache
def try_cluster(venv: Venv, cluster: str) -> Trial:
    try:
        return _run(venv, cluster, slow_dispatch=False)
    except ProbeFailed as error:
        kernel = missing_kernel(error.output)
        if kernel:
            error.excerpt = f"the ttnn wheel has no {kernel}"
        if kernel or error.timed_out or error.probe_step != "open a mesh":
            raise
    # ttnn 0.74 cannot start its dispatch kernels on a mock.
    return _run(venv, cluster, slow_dispatch=True)
