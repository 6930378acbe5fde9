"""A copy of tt-wheels that can run a smoke test on another machine, where nothing is installed."""

import importlib.metadata
import sys
from pathlib import Path

from packaging.requirements import Requirement

import tt_wheels
from tt_wheels.network.uv import uv, uv_from_cache
from tt_wheels.recipe import shipped
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target

_NOT_FOR_SMOKE = ("build", "jinja2", "libcst", "patchelf", "rich")


def _requirements() -> list[str]:
    """Return the libraries that `smoke` needs. uv skips those of the extras by their markers."""
    lines = importlib.metadata.requires("tt-wheels") or []
    return [line for line in lines if Requirement(line).name not in _NOT_FOR_SMOKE]


def _installed_versions() -> list[str]:
    versions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        versions.setdefault(distribution.name, distribution.version)  # the first is the one that is imported
    return [f"{name}=={version}" for name, version in versions.items()]


def _install_libraries(runner: Runner, target: Target, folder: Path, scratch: Path) -> None:
    """Install the libraries at this machine's versions, for the other machine's Python and CPU."""
    (scratch / "requirements.txt").write_text("\n".join(_requirements()))
    (scratch / "constraints.txt").write_text("\n".join(_installed_versions()))
    command = ["pip", "install", "--requirements=requirements.txt", "--constraints=constraints.txt"]
    command += [f"--target={folder}", "--only-binary=:all:", f"--python={sys.executable}"]
    command += [f"--python-version={target.python}", f"--python-platform={target.cpu}-manylinux_2_28"]
    if not uv_from_cache(runner, *command, cwd=scratch).ok:
        uv(runner, *command, cwd=scratch)


def make_portable(runner: Runner, target: Target, folder: Path, scratch: Path) -> None:
    """Fill `folder`, to be put on the other Python's path. Our own files are links."""
    _install_libraries(runner, target, folder, scratch)
    package = folder / "tt_wheels"
    (package / "data").mkdir(parents=True)
    (package / "data/recipes").symlink_to(shipped.RECIPES)
    for path in Path(tt_wheels.__file__).parent.iterdir():
        if path.name != "data":
            (package / path.name).symlink_to(path)
