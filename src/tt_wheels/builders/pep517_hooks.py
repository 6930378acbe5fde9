"""Run a project's PEP 517 backend, in a uv venv of the target Python."""

import contextlib
import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import build
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.builders.pep517 import CMAKE_PREFIX_MAP, BackendRequest
from tt_wheels.errors import BadInput, Failed
from tt_wheels.network.uv import as_file_argument, make_venv, uv
from tt_wheels.records import RawWheel
from tt_wheels.smoke.environment.bytecode import PRINT_STANDARD_LIBRARY, KeptBytecode
from tt_wheels.system.files import emptied
from tt_wheels.system.process import Runner
from tt_wheels.system.reporter import Reporter

_building: ContextVar[Runner | None] = ContextVar("building", default=None)


@dataclass(frozen=True)
class BuildVenv:
    request: BackendRequest
    python: Path
    variables: dict[str, str]
    bytecode: KeptBytecode
    asked_for: set[str] = field(default_factory=set)
    """The build requirements that the project has named so far."""


def _has_packages(venv: BuildVenv) -> bool:
    return any(venv.request.folders.venv.glob("lib/*/site-packages/*.*-info"))


def _builder(runner: Runner, venv: BuildVenv) -> build.ProjectBuilder:
    def run_hook(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        env = {**venv.variables, **(extra_environ or {})}
        runner.run(cmd, cwd=Path(cwd or "."), env=env)

    try:
        return build.ProjectBuilder(venv.request.folders.project, str(venv.python), run_hook)
    except build.BuildException as error:
        raise BadInput(f"{venv.request.origin}: {error}", "Fix the project's pyproject.toml.") from None


def _constraint_options(request: BackendRequest) -> list[str]:
    requirements = request.requirements
    lines = [f"{wheel.name} @ {wheel.path.absolute().as_uri()}" for wheel in requirements.of_set.values()]
    lines += [f"{name}=={version}" for name, version in requirements.locked.items()]
    own_file = request.folders.scratch / "constraints.txt"
    own_file.write_text("\n".join([*lines, *requirements.of_recipe, *requirements.exact]))
    files = [str(own_file)]
    if not requirements.exact:  # a rebuild takes the recorded versions, whatever the user's constraints are now
        files += requirements.constraint_files
    return [f"--constraints={as_file_argument(file)}" for file in files]


def _install(runner: Runner, venv: BuildVenv, of_project: Iterable[str], of_recipe: Iterable[str] = ()) -> None:
    request = venv.request
    wanted = list(of_recipe)
    for line in sorted(of_project):
        name = canonicalize_name(Requirement(line).name)
        venv.asked_for.add(name)
        if name not in request.requirements.without:
            wanted.append(line)
    if not wanted:
        return
    install = ["pip", "install", f"--python={venv.python}", *_constraint_options(request)]
    uv(runner, *install, "--", *wanted, cwd=request.folders.scratch)


def _keep_bytecode(runner: Runner, venv: BuildVenv) -> None:
    """Give the hooks cached bytecode. They may not write any beside a source, so each would compile setuptools."""
    if not _has_packages(venv):
        return
    venv.bytecode.link_installed(next(venv.request.folders.venv.glob("lib/python*/site-packages")))
    asked = runner.run([venv.python, *PRINT_STANDARD_LIBRARY], env=venv.variables)
    venv.bytecode.link_standard_library(Path(asked.stdout.strip()))
    venv.variables["PYTHONPYCACHEPREFIX"] = str(venv.bytecode.prefix)
    del venv.variables["PYTHONDONTWRITEBYTECODE"]


def set_up(reporter: Reporter, request: BackendRequest) -> BuildVenv:
    """Make the build's venv. This comes before a compile, so that a missing requirement shows at once."""
    scratch = emptied(request.folders.scratch)
    (scratch / "setup.cfg").write_text(request.setuptools_config)
    prefix_map = f"-ffile-prefix-map={request.folders.folder}=."
    (scratch / CMAKE_PREFIX_MAP).write_text(f"add_compile_options([==[$<$<COMPILE_LANGUAGE:C,CXX>:{prefix_map}>]==])\n")
    with reporter.step(f"{request.name}: install build requirements") as runner:
        python = make_venv(runner, request.python.executable, request.folders.venv)
        venv = BuildVenv(request, python, request.environment.whole(), KeptBytecode(scratch / "bytecode"))
        _install(runner, venv, _builder(runner, venv).build_system_requires, request.requirements.of_recipe)
        _keep_bytecode(runner, venv)
    return venv


def _installed(runner: Runner, venv: BuildVenv) -> list[str]:
    if not _has_packages(venv):
        return []
    lines = []
    for line in uv(runner, "pip", "freeze", "--python", venv.python).stdout.splitlines():
        wheel = venv.request.requirements.of_set.get(Requirement(line).name)
        if wheel:  # by its version, and not by its path on this machine
            lines.append(f"{wheel.name}=={wheel.version}")
        else:
            lines.append(line)
    return lines


@functools.cache
def _reroute_warnings() -> None:
    """Send a build's warnings to its log. This is never undone, since `catch_warnings` is not safe in threads."""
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


def build_wheel(reporter: Reporter, venv: BuildVenv, out: Path) -> RawWheel:
    request = venv.request
    request.folders.save_for_shell(venv.variables, request.passed_on)
    with reporter.step(f"{request.name}: build the wheel") as runner:
        builder = _builder(runner, venv)
        try:
            with _warnings_into_the_log(runner):
                _install(runner, venv, builder.get_requires_for_build("wheel", request.config_settings or None))
                wheel = Path(builder.build("wheel", request.folders.scratch / "dist", request.config_settings or None))
        except build.BuildBackendException as error:
            raise _failure(request.name, error) from None
        finally:
            venv.bytecode.seal()
        wheel.rename(out / wheel.name)
        return RawWheel(file=wheel.name, build_requirements=_installed(runner, venv), asked_for=sorted(venv.asked_for))
