"""`tt-wheels doctor`: what this host can build and run."""

import shutil
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.build.planning.plan import Choices, make_plan
from tt_wheels.builders.base import Problem
from tt_wheels.builders.container import engine as containers
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import Error, MissingOnHost
from tt_wheels.publish.github import diagnose_gh
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Diagnosis
from tt_wheels.system.cache.store import RECIPES, cache_root
from tt_wheels.system.python import Target, find_python
from tt_wheels.system.tools import install_command, version_line
from tt_wheels.wheelhouse.folder import Wheelhouse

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


def _pinned_version(project: str, target: Target) -> str:
    raise AssertionError("only --pin NAME=latest asks the index")


def _preflight(recipes: Recipes, name: str, target: Target) -> list[Problem]:
    """Return the problems that the preflight of `build NAME --from-source` would find."""
    choices = Choices(names=[name], route="source", python=target.python)
    (wheel,) = make_plan(recipes, choices, _pinned_version).wheels
    workspace = wheel.builder.workspace(wheel.job, cache_root() / RECIPES / name, BuildOptions())
    return wheel.builder.preflight(workspace)


def _compile(recipes: Recipes, name: str, target: Target) -> list[Diagnosis]:
    try:
        problems = _preflight(recipes, name, target)
    except Error as error:
        problems = [Problem(str(error), error.next_step or "fix that first")]
    if not problems:
        return [Diagnosis(purpose="compile", name=name, found="the preflight finds nothing missing")]
    return [Diagnosis(purpose="compile", name=name, found=problem.cause, mend=problem.fix) for problem in problems]


def _container_engine() -> Diagnosis:
    engine = containers.engine()
    if engine:
        return Diagnosis(purpose="container", name="engine", found=version_line(engine))
    fix = install_command("podman")
    return Diagnosis(purpose="container", name="engine", found="neither docker nor podman answers", mend=fix)


def diagnose_host(recipes: Recipes, folder: Path, root: Path) -> list[Diagnosis]:
    wheelhouse = Wheelhouse(folder)
    wanted = wheelhouse.manifest() or recipes
    target = Target(wanted.python)
    rows = [_python(target)]
    for purpose, programs in _PROGRAMS.items():
        for program in programs:
            rows.append(_program(purpose, program))
    for name, recipe in recipes.by_name.items():
        if recipe.compile:
            rows += _compile(recipes, name, target)
    rows.append(_container_engine())
    rows.append(diagnose_gh())
    return rows + hardware.load(wanted.hardware).diagnose(wheelhouse.wheels(), root)
