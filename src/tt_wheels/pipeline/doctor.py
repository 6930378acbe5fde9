"""`tt-wheels doctor`: what this host can build and run."""

import shutil
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import MissingOnHost
from tt_wheels.host import containers
from tt_wheels.host.python import Target, find_python
from tt_wheels.host.tools import install_command, version_line
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Diagnosis
from tt_wheels.release.wheelhouse import Wheelhouse

_PROGRAMS = {"build": ("git", "tar"), "compile": ("cc", "c++", "cmake", "ninja", "ccache")}


def _python(target: Target) -> Diagnosis:
    name = f"Python {target.python}"
    try:
        python = find_python(target)
    except MissingOnHost as error:
        return Diagnosis(purpose="build", name=name, found=str(error), mend=target.install_command)
    return Diagnosis(purpose="build", name=name, found=f"{python.version} at {python.executable}")


def _program(purpose: str, program: str) -> Diagnosis:
    fix = None
    if not shutil.which(program):
        fix = install_command(program)
    return Diagnosis(purpose=purpose, name=program, found=version_line(program), mend=fix)


def _container_engine() -> Diagnosis:
    engine = containers.engine()
    if engine:
        return Diagnosis(purpose="container", name="engine", found=version_line(engine))
    fix = install_command("podman")
    return Diagnosis(purpose="container", name="engine", found="neither docker nor podman answers", mend=fix)


def doctor(recipes: Recipes, folder: Path, root: Path) -> list[Diagnosis]:
    house = Wheelhouse(folder)
    wanted = house.manifest() or recipes
    rows = [_python(Target(wanted.python))]
    for purpose, programs in _PROGRAMS.items():
        for program in programs:
            rows.append(_program(purpose, program))
    rows.append(_container_engine())
    return rows + hardware.load(wanted.hardware).diagnose(house.wheels(), root)
