"""Run a project's PEP 517 backend, in a uv venv of the target Python."""

import contextlib
import functools
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import build
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels import shipped
from tt_wheels.errors import BadInput, Failed
from tt_wheels.host.files import emptied
from tt_wheels.host.process import Runner
from tt_wheels.host.python import find_python
from tt_wheels.host.uv import make_venv, uv
from tt_wheels.routes.base import SourceTree
from tt_wheels.routes.workspace import Workspace
from tt_wheels.smoke import bytecode

_building: ContextVar[Runner | None] = ContextVar("building", default=None)


@dataclass(frozen=True)
class BuildEnvironment:
    space: Workspace
    python: Path
    variables: dict[str, str]
    without: set[str]
    """Build requirements that the applied patches made needless."""
    asked_for: set[str] = field(default_factory=set)
    """Those that the project has named so far."""


def _has_packages(space: Workspace) -> bool:
    return any(space.venv.glob("lib/*/site-packages/*.*-info"))


def _needless_requirements(tree: SourceTree) -> set[str]:
    names: set[str] = set()
    for patch, result in zip(tree.space.job.patches, tree.facts.patches, strict=True):
        if result.status == "applied":
            names.update(map(canonicalize_name, patch.build_without))
    return names


def _variables(space: Workspace, extra: Mapping[str, str]) -> dict[str, str]:
    # setuptools would otherwise stage in ./build, among a compile's files and an earlier run's leftovers.
    settings = space.scratch / "setup.cfg"
    staging = str(space.scratch / "build").replace("%", "%%")
    settings.write_text(f"[build]\nbuild_base={staging}\n")
    variables = {**space.env(), "DIST_EXTRA_CONFIG": str(settings), **extra}
    # Keeps the cache's path out of debug information.
    prefix_map = shlex.quote(f"-ffile-prefix-map={space.folder}=.")
    variables["CPPFLAGS"] = f"{variables.get('CPPFLAGS', '')} {prefix_map}"
    return variables


def _builder(runner: Runner, environment: BuildEnvironment) -> build.ProjectBuilder:
    def run_hook(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        env = {**environment.variables, **(extra_environ or {})}
        runner.run(cmd, cwd=Path(cwd or "."), env=env)

    space = environment.space
    try:
        return build.ProjectBuilder(space.project, str(environment.python), run_hook)
    except build.BuildException as error:
        raise BadInput(f"{space.job.origin}: {error}", "Fix the project's pyproject.toml.") from None


def _install(runner: Runner, environment: BuildEnvironment, requirements: Iterable[str]) -> None:
    wanted = []
    for line in sorted(requirements):
        name = canonicalize_name(Requirement(line).name)
        environment.asked_for.add(name)
        if name not in environment.without:
            wanted.append(line)
    if not wanted:
        return
    space = environment.space
    constraints = space.scratch / "constraints.txt"
    constraints.write_text("\n".join(space.options.build_requirements))
    install = ["pip", "install", f"--python={environment.python}", "--constraints", constraints.name]
    uv(runner, *install, "--", *wanted, cwd=constraints.parent)


def _keep_bytecode(runner: Runner, environment: BuildEnvironment) -> None:
    """Each hook would compile setuptools anew, since none may write bytecode beside a source."""
    space = environment.space
    if not _has_packages(space):
        return
    site_packages = next(space.venv.glob("lib/python*/site-packages"))
    prefix = space.scratch / "bytecode"
    bytecode.link_installed(prefix, site_packages)
    asked = runner.run([environment.python, *bytecode.PRINT_STANDARD_LIBRARY], env=environment.variables)
    bytecode.link_standard_library(prefix, Path(asked.stdout.strip()))
    environment.variables["PYTHONPYCACHEPREFIX"] = str(prefix)
    del environment.variables["PYTHONDONTWRITEBYTECODE"]


def set_up(runner: Runner, tree: SourceTree, extra_variables: Mapping[str, str]) -> BuildEnvironment:
    """Apart from the build, so that a requirement that is missing shows before a long compile."""
    space = tree.space
    emptied(space.scratch)
    python = make_venv(runner, find_python(space.job.target).executable, space.venv)
    environment = BuildEnvironment(space, python, _variables(space, extra_variables), _needless_requirements(tree))
    _install(runner, environment, _builder(runner, environment).build_system_requires)
    _keep_bytecode(runner, environment)
    return environment


def names_without_effect(tree: SourceTree, environment: BuildEnvironment) -> list[str]:
    """A warning for each. Our own patches serve many versions, and name what any of them requires."""
    found = []
    for patch in tree.space.job.patches:
        if patch.path.is_relative_to(shipped.PATCHES):
            continue
        for name in patch.build_without:
            if canonicalize_name(name) in environment.without - environment.asked_for:
                found.append(f"{patch.name}: `Build-Without: {name}` has no effect, as the build does not require it")
    return found


def installed(runner: Runner, environment: BuildEnvironment) -> list[str]:
    if not _has_packages(environment.space):
        return []
    return uv(runner, "pip", "freeze", "--python", environment.python).stdout.splitlines()


@functools.cache
def _reroute_warnings() -> None:
    """Once and for good: builds run side by side, and `catch_warnings` is not safe in threads."""
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        runner = _building.get()
        if runner:
            runner.write(f"warning: {message}\n")
        else:
            show_as_usual(message, *details, **more)

    warnings.showwarning = show


@contextlib.contextmanager
def _warnings_into_the_log(runner: Runner) -> Iterator[None]:
    _reroute_warnings()
    before = _building.set(runner)
    try:
        yield
    finally:
        _building.reset(before)


def _failure(name: str, error: build.BuildBackendException) -> Failed:
    next_step = f"`tt-wheels shell {name}` opens a shell in the failed build."
    if not isinstance(error.exception, Failed):
        return Failed(f"the build backend of {name} failed: {error}", next_step)
    failure = Failed(f"the build backend of {name} failed", next_step)
    failure.excerpt = error.exception.excerpt
    return failure


def build_wheel(runner: Runner, environment: BuildEnvironment, out: Path) -> Path:
    space = environment.space
    builder = _builder(runner, environment)
    space.save_for_shell(environment.variables)
    try:
        with _warnings_into_the_log(runner):
            _install(runner, environment, builder.get_requires_for_build("wheel"))
            wheel = Path(builder.build("wheel", space.scratch / "dist"))
    except build.BuildBackendException as error:
        raise _failure(space.job.name, error) from None
    return wheel.rename(out / wheel.name)
