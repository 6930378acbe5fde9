"""All that can be known before a long compile, reported at once."""

import importlib.util
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tt_wheels.host import git
from tt_wheels.host.files import size_of
from tt_wheels.host.process import Runner
from tt_wheels.host.python import MINOR, target_python
from tt_wheels.recipe.model import Compile, Container
from tt_wheels.stages.build import container
from tt_wheels.stages.build.compile import job_count, lists_flag, memory_gb, script_command, script_help
from tt_wheels.stages.build.workspace import Workspace
from tt_wheels.wheel.elf import python_minor

PACKAGES = {"c++": "g++", "cc": "gcc", "ninja": "ninja-build"}


@dataclass(frozen=True)
class Lack:
    what: str
    mend: str
    fatal: bool = True
    of_host: bool = True

    def __str__(self) -> str:
        return f"{self.what}: {self.mend}"


def install_command(program: str) -> str:
    manager = "dnf" if shutil.which("dnf") else "apt-get"
    return f"sudo {manager} install {PACKAGES.get(program, program)}"


def _missing(*programs: str) -> Iterator[Lack]:
    for program in programs:
        if not shutil.which(program):
            yield Lack(f"{program} is not installed", install_command(Path(program).name))


def of_host(space: Workspace) -> Iterator[Lack]:
    """What can be told without the source."""
    recipe, tuning = space.job.recipe, space.tuning
    if space.job.route == "container" and recipe.container:
        yield from _container(space, recipe.container)
    else:
        yield from _missing(
            "cmake", "ninja", *["ccache"] * bool(tuning.ccache_remote), *["distcc"] * bool(tuning.distcc)
        )
        if chosen := shlex.split(os.environ.get("CXX", "")):
            yield from _missing(chosen[0])
        elif not any(any(Path(f).glob("clang++*")) or any(Path(f).glob("[cg]++*")) for f in os.get_exec_path()):
            yield Lack("no C++ compiler is installed", install_command("c++"))
        ask = "import os, sysconfig; print(os.path.exists(sysconfig.get_path('include') + '/Python.h'))"
        if "True" not in Runner().run([target_python().executable, "-c", ask]).stdout:
            yield Lack(f"Python {MINOR} has no headers", install_command(f"python{MINOR}-dev"))
        if re.search(r"\s", str(space.tree)):
            yield Lack(f"the compile breaks on the space in {space.tree}", "set TT_WHEELS_CACHE to a path without one")
    if recipe.compile:
        yield from _room(space, recipe.compile)


def _container(space: Workspace, settings: Container) -> Iterator[Lack]:
    if not importlib.util.find_spec("cibuildwheel"):
        yield Lack("cibuildwheel is not installed", "pip install 'cibuildwheel>=4.4,<5'")
    image = container.image_of(space, settings)
    if not (program := container.engine()):
        yield Lack("neither docker nor podman answers", install_command("podman"))
    elif not container.image_id(program, image):
        made_here = image == settings.image and settings.make_image
        mend = f"in a checkout, run `{made_here}`; or name another with --image" if made_here else None
        yield Lack(f"{program} has no image {image}", mend or shlex.join([program, "pull", image]))


def _room(space: Workspace, settings: Compile) -> Iterator[Lack]:
    free = shutil.disk_usage(next(p for p in [space.shelf, *space.shelf.parents] if p.exists())).free / 1e9
    if free < max(settings.least_disk_gb, settings.advised_disk_gb):
        room = free + size_of(space.tree) / 1e9  # what a compile that resumes has already taken
        fatal = room < settings.least_disk_gb
        if fatal or room < settings.advised_disk_gb:
            need = f"needs at least {settings.least_disk_gb:g}" if fatal else f"may take {settings.advised_disk_gb:g}"
            mend = "run `tt-wheels clean --all`, or set TT_WHEELS_CACHE to a larger disk"
            yield Lack(f"the disk of {space.shelf} has {free:.1f} GB free, and the compile {need} GB", mend, fatal)
    jobs, fitting = job_count(space, settings), int(memory_gb() / settings.memory_gb_per_job)
    if jobs > fitting and not space.tuning.distcc:
        yield Lack(
            f"{memory_gb():.0f} GB of memory is too little for {jobs} jobs of {settings.memory_gb_per_job:g} GB",
            f"pass --jobs {fitting}" if fitting else "use a machine with more memory",
        )


def of_tree(space: Workspace) -> Iterator[Lack]:
    listing = git.ask(space.tree, "config", "--file=.gitmodules", "--get-regexp", r"\.path$") or ""
    for path in (line.partition(" ")[2] for line in listing.splitlines()):
        is_listed = git.ask(space.tree, "ls-files", "--", path)
        if is_listed and not any((space.tree / path).glob("*")):
            mend = shlex.join(["git", "-C", space.job.origin.location, "submodule", "update", "--init", "--recursive"])
            yield Lack(f"the submodule {path} is empty", mend)
    if space.job.route == "source" and (settings := space.job.recipe.compile):
        yield from _script(space, settings)


def _script(space: Workspace, settings: Compile) -> Iterator[Lack]:
    script = Path(script_command(space, settings)[0])
    if not os.access(script, os.X_OK):
        yield Lack(f"{space.job.origin} has no executable {settings.command[0]}", "check the source", of_host=False)
        return
    help_text = script_help(space, settings)
    for flag in settings.command[1:]:
        if flag.startswith("-") and not lists_flag(help_text, flag):
            mend = f"set recipe.{space.job.name}.compile.command in a --recipes folder"
            yield Lack(f"`{script.name} --help` does not list {flag}", mend, of_host=False)

    def captured(pattern: str | None, file: Path) -> str:
        found = re.search(pattern, file.read_text(errors="replace")) if pattern and file.is_file() else None
        return found[1] if found else ""

    if "--toolchain-path" not in settings.command:
        toolchain = space.project / captured(settings.toolchain, script)
        compiler = captured(r"set\(\s*CMAKE_CXX_COMPILER\s+\"?([\w+./-]+)", toolchain)
        if compiler and not shutil.which(compiler):
            mend = settings.install_hint or install_command(compiler)
            yield Lack(f"{compiler}, which {toolchain.name} names, is not installed", mend)
    least = captured(r"(?i)cmake_minimum_required\(\s*VERSION\s+(\d+\.\d+)", space.project / "CMakeLists.txt")
    if least and shutil.which("cmake"):
        found = re.search(r"\d+\.\d+", Runner().run(["cmake", "--version"], check=False).stdout)
        if found and Version(found[0]) < Version(least):
            yield Lack(f"CMake is {found[0]}, and the source needs {least}", f"uv tool install 'cmake>={least}'")


def of_compiled(space: Workspace, settings: Compile) -> Iterator[Lack]:
    """Packaging labels any extension with its own Python's tag, unchecked."""
    checkout = space.compiled
    for pattern in settings.outputs:
        if not any(checkout.glob(pattern)):
            mend = f"run `{shlex.join(settings.command)}` there, or leave out --prebuilt"
            yield Lack(f"{checkout} has no {pattern}, so it is not compiled", mend, of_host=False)
    minors = set()
    for extension in checkout.glob(settings.extension) if settings.extension else ():
        cache = extension.parent.parent / "CMakeCache.txt"
        configured = re.search(
            r"(?im)^_?Python3?_INCLUDE_DIRS?:.*python(3\.\d+)",
            cache.read_text(errors="replace") if cache.exists() else "",
        )
        minors.add(python_minor(extension, extension.name) or (configured and configured[1]))
    if other := sorted(filter(None, minors - {MINOR})):
        mend = f"compile it again with Python {MINOR} first on PATH, or leave out --prebuilt"
        yield Lack(f"{checkout} was compiled for Python {other[0]}, not {MINOR}", mend, of_host=False)
    elif MINOR not in minors:
        yield Lack(f"nothing tells which Python {checkout} was compiled for", f"it must be {MINOR}", fatal=False)
