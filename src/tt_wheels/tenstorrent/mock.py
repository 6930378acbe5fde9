"""Put the real ttnn on a mock cluster, and run the host side of operations there."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.recipe.shipped import RECIPES
from tt_wheels.smoke.contents import modules_matching
from tt_wheels.smoke.environment.venv import InstalledSet, ProbeFailed, Venv
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.files import emptied
from tt_wheels.tenstorrent import sfpi, stand_in
from tt_wheels.tenstorrent.environment import PROBES, QUIET, Chips
from tt_wheels.tenstorrent.meshes import find_mesh

VALUES = [float(number % 251) for number in range(32 * 64)]  # two tiles, each value exact in bfloat16
_SLOW_DISPATCH = {"TT_METAL_SLOW_DISPATCH_MODE": "1"}
_MISSING_KERNEL = re.compile(r"Kernel file (\S+) doesn't exist")
_EMPTY_PROGRAM = 'extern "C" void _start() {}\n'
_COMPILER_ERROR = re.compile(r"\S+: (fatal )?error: .*")


@dataclass(frozen=True)
class Cluster:
    mesh: str
    """Its name for MESH_DEVICE and, in lower case, of its file."""
    chips: int
    kind: str
    """ttnn's name for its type."""


CLUSTERS = {
    "p150": Cluster("P150", 1, "P150"),
    "p300": Cluster("P300", 2, "P300"),
    "p150x4": Cluster("P150x4", 4, "P150_X4"),
    "p300x2": Cluster("P300x2", 4, "P300_X2"),  # QuietBox 2
    "n150": Cluster("N150", 1, "N150"),
    "n300": Cluster("N300", 2, "N300"),
}
ONE_OF_EACH_CHIP = ("p150", "n150")


@dataclass(frozen=True)
class Trial:
    """The results of ttnn on one mock."""

    devices: int
    cluster: str
    values: list[float]
    opened: int
    errors: dict[str, str | None]
    """The error that each operation raised, if any."""
    slow_dispatch: bool = False


def missing_kernel(output: str) -> str | None:
    found = _MISSING_KERNEL.search(output)
    if not found:
        return None
    return found[1]


def error_summary(error: str) -> str:
    """Return an error of ttnn on one line, without its native backtrace."""
    return " ".join(error.partition("backtrace:")[0].split())


def needed_sfpi(venv: InstalledSet) -> sfpi.Needed | None:
    return sfpi.needed_by(wheel.path for wheel in venv.request.wheels.values())


def real_sfpi(venv: InstalledSet, root: Path = Path("/")) -> Path | None:
    """Return the folder of the SFPI that ttnn would take, if it is the release that ttnn needs."""
    needed = needed_sfpi(venv)
    folder = sfpi.folder_for(venv.root_of("ttnn"), root)
    if needed and folder and sfpi.version_in(folder) == needed.version:
        return folder
    return None


def other_sfpi(venv: Venv, root: Path = Path("/")) -> str | None:
    """Return a warning if ttnn would take an SFPI of another release than it names."""
    needed = needed_sfpi(venv)
    folder = sfpi.folder_for(venv.root_of("ttnn"), root)
    version = folder and sfpi.version_in(folder)
    if needed and version and version != needed.version:
        return sfpi.other_release(needed, version)
    return None


def runtime_root(venv: InstalledSet, root: Path, compiler: Path | None) -> str:
    """Fill a folder with links to ttnn's files and to an SFPI. Without an SFPI, it gets the stand-in."""
    package = venv.root_of("ttnn") / "ttnn"
    if not (package / "tt_metal").is_dir() and venv.request.existing:
        raise MissingOnHost("the mock and the simulator need a ttnn that was installed from a wheel")
    links = {name: package / name for name in ("tt_metal", "ttnn", "runtime/hw")}
    if compiler:
        links["runtime/sfpi"] = compiler
    if all((root / name).resolve() == target.resolve() for name, target in links.items()):
        return str(root)  # another run may be using it
    (emptied(root) / "runtime").mkdir()
    if not compiler:
        stand_in.install(root / "runtime/sfpi", needed_sfpi(venv))
    for name, target in links.items():
        (root / name).symlink_to(target)
    return str(root)


def _env(root: str, cluster: str) -> dict[str, str]:
    return {"TT_METAL_RUNTIME_ROOT": root, "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(RECIPES / f"clusters/{cluster}.yaml")}


def mock_env(venv: Venv, cluster: str, *, slow_dispatch: bool = False, compiler: Path | None = None) -> dict[str, str]:
    """Return the variables that put a probe on a mock. Its compiler is that SFPI folder, or else the stand-in."""
    env = {**QUIET, **_env(runtime_root(venv, venv.new_folder(), compiler), cluster)}
    if slow_dispatch:
        env.update(_SLOW_DISPATCH)
    return env


def chips(venv: InstalledSet, options: SmokeOptions, folder: Path, note: Callable[[str], None]) -> Chips:
    name = find_mesh(options.mesh, [cluster.mesh for cluster in CLUSTERS.values()], "has no mock")
    env = _env(runtime_root(venv, folder / "root", None), name.lower())
    env["MESH_DEVICE"] = name
    env["TT_METAL_CACHE"] = str(folder / "kernels")  # the stand-in's empty kernels must never reach a card
    return Chips(f"the {name} mock, which is not a card: no kernel runs, and every read gives zeros", env)


def _run(venv: Venv, cluster: str, *, slow_dispatch: bool, compiler: Path | None = None) -> Trial:
    env = mock_env(venv, cluster, slow_dispatch=slow_dispatch, compiler=compiler)
    return Trial(**venv.probe(PROBES / "mock_cluster.py", env, values=VALUES), slow_dispatch=slow_dispatch)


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


def ask_for_one_chip_of_four(venv: Venv) -> Any:
    """Return the mesh and the fabric that each conftest of the models asks for, under MESH_DEVICE=P150."""
    wheel = venv.request.wheels["tt-metal-models"]
    modules = []
    for name in ("models.tt_transformers.conftest", "models.ttt_compat.conftest"):
        modules += modules_matching(wheel.path, name)
    env = {**mock_env(venv, "p150x4"), "MESH_DEVICE": "P150"}
    return venv.probe(PROBES / "mesh_fixture.py", env, modules=modules)


def check_own_sfpi(venv: Venv) -> None:
    """Check tt-sfpi's compiler without ttnn, so that a failure is the fault of tt-sfpi."""
    folder = venv.site_packages / sfpi.VENV_FOLDER
    needed = needed_sfpi(venv)
    version = sfpi.version_in(folder)
    if needed and version != needed.version:
        raise Failed(f"ttnn needs SFPI {needed.version}, and tt-sfpi has {version or 'no compiler'}")
    problem = problem_with_an_empty_program(venv, folder)
    if problem:
        raise Failed(f"tt-sfpi cannot compile and link an empty program\n{problem}")


def problem_with_an_empty_program(venv: InstalledSet, folder: Path) -> str | None:
    """Compile and link an empty program with this SFPI, and return its output if that fails."""
    work = venv.new_folder()
    (work / "program.cpp").write_text(_EMPTY_PROGRAM)
    command = [str(folder / sfpi.COMPILER), "-nostdlib", "program.cpp", "-o", "program"]
    process = venv.runner("sfpi").run(command, cwd=work, env=venv.env(work), check=False, timeout=venv.timeout)
    if not process.ok or not (work / "program").is_file():
        return process.tail or f"the compiler {process.ending}"
    return None


def compiler_error(output: str) -> str | None:
    found = _COMPILER_ERROR.search(output)
    if not found:
        return None
    return found[0]


def compile_problem(venv: Venv, cluster: str, compiler: Path) -> str | None:
    """Run the operations with a real SFPI, and return the first error."""
    try:
        trial = _run(venv, cluster, slow_dispatch=False, compiler=compiler)
    except ProbeFailed as failure:
        return compiler_error(failure.output) or str(failure)
    for operation, error in trial.errors.items():
        if error:
            return f"{operation}: {compiler_error(error) or error_summary(error)}"
    return None
