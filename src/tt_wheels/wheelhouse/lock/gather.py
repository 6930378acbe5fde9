"""Gather a wheel of every dependency, so that a set installs with no index."""

from dataclasses import dataclass
from pathlib import Path

from tt_wheels import repair
from tt_wheels.network import pylock
from tt_wheels.network.download import download, file_name
from tt_wheels.network.pylock import File, Package
from tt_wheels.network.uv import uv
from tt_wheels.system.cache.keys import code_digest
from tt_wheels.system.cache.store import StepCache, scratch_folder
from tt_wheels.system.files import link_or_copy
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target, find_python
from tt_wheels.system.redact import redact
from tt_wheels.wheel.reader import open_wheel
from tt_wheels.wheelhouse.lock.files import DEPENDENCIES


@dataclass(frozen=True)
class _DependencyRequest:
    file: str
    content: dict[str, str] | str
    """The file's hashes, or else its URL."""
    target: Target
    code: str
    """Of the repair, for an sdist."""


def _build_and_repair(runner: Runner, target: Target, sdist: Path) -> None:
    """Replace the sdist by a wheel that needs no library of this host."""
    with scratch_folder() as scratch:
        options = ["--wheel", "--no-create-gitignore", f"--python={find_python(target).executable}"]
        uv(runner, "build", *options, "--out-dir", scratch / "raw", sdist)
        with open_wheel(next(scratch.glob("raw/*.whl"))) as wheel:
            repair.repair(runner, wheel, repair.Options())
            wheel.save(sdist.parent)
    sdist.unlink()


def _wheel_of(cache: StepCache, runner: Runner, target: Target, file: File) -> Path:
    """Download a dependency, and build it if it is an sdist. Each is cached, so a failed run keeps its work."""
    url = pylock.url_of(file)
    name = file_name(url)
    hashes = pylock.hashes_of(file)

    def make(folder: Path) -> str:
        download(runner, url, folder / name, hashes)
        if not name.endswith(".whl"):
            _build_and_repair(runner, target, folder / name)
        return next(folder.glob("*.whl")).name

    code = "" if name.endswith(".whl") else code_digest()
    entry = cache.get_or_make("dependency", _DependencyRequest(name, hashes or redact(url), target, code), str, make)
    return entry.folder / entry.record


def gather(cache: StepCache, runner: Runner, target: Target, packages: list[Package], out: Path) -> dict[str, Path]:
    """Put a wheel of each package under `out`, and map its path in the wheelhouse to that file."""
    gathered = {}
    for number, package in enumerate(packages):
        runner.progress(number, len(packages))
        wheel = _wheel_of(cache, Runner(runner.log), target, pylock.best_file(package, target))
        name = f"{DEPENDENCIES}/{wheel.name}"
        link_or_copy(wheel, out / name)
        gathered[name] = out / name
    return gathered
