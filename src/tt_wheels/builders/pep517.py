"""Build a project through its own PEP 517 backend."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.builders.base import Builder
from tt_wheels.builders.requirements import needless_requirements
from tt_wheels.builders.workspace import Environment, Folders, NeededWheel, Workspace
from tt_wheels.network.settings import build_constraint_files, resolver_inputs
from tt_wheels.recipe import shipped
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, TreeState
from tt_wheels.source import LocatedSource
from tt_wheels.system.cache.keys import unkeyed
from tt_wheels.system.python import Python, find_python
from tt_wheels.system.reporter import Reporter
from tt_wheels.system.tools import command_in, installed_packages, printed_version
from tt_wheels.wheel.metadata import required_projects

CMAKE_PREFIX_MAP = "prefix-map.cmake"
_VERSION_VARIABLES = {"hatch-vcs": "SETUPTOOLS_SCM_PRETEND_VERSION", "pdm-backend": "PDM_BUILD_SCM_VERSION"}


@dataclass(frozen=True)
class BuildRequirements:
    """How the requirements that the source names are installed."""

    without: set[str]
    """The names that the applied patches made needless."""
    of_recipe: list[str]
    of_set: dict[str, NeededWheel]
    locked: dict[str, str]
    """The versions of third parties that the set installs."""
    exact: list[str]
    """The versions of an earlier build that is being repeated."""
    settings: dict[str, str]
    """The user's indexes and resolver settings."""
    constraint_files: list[str] = unkeyed("`settings` has their content")


@dataclass(frozen=True)
class BackendRequest:
    name: str
    source: TreeState
    folders: Folders
    python: Python
    environment: Environment
    setuptools_config: str
    requirements: BuildRequirements
    config_settings: dict[str, str | list[str]]
    tools: dict[str, str]
    """The output of each compiler's --version."""
    system_packages: str
    origin: str = unkeyed("only errors name it")
    passed_on: list[str] = unkeyed("`environment` has their values; `shell` must not store them")


def compiler_versions(env: Mapping[str, str]) -> dict[str, str]:
    """Return each compiler's version. Without $CC and $CXX, CMake calls cc and c++, and setuptools gcc and g++."""
    commands = {"cc": command_in(env, "CC", "cc"), "c++": command_in(env, "CXX", "c++")}
    if not env.get("CC"):
        commands["gcc"] = ["gcc"]
    if not env.get("CXX"):
        commands["g++"] = ["g++"]
    return {name: printed_version(command, env) for name, command in commands.items()}


def backend_request(workspace: Workspace, facts: SourceFacts, more_variables: Mapping[str, str]) -> BackendRequest:
    job = workspace.job
    more = {"DIST_EXTRA_CONFIG": str(workspace.scratch / "setup.cfg"), **more_variables}
    # Keeps the cache's path out of debug information.
    prefix_map = shlex.quote(f"-ffile-prefix-map={workspace.folder}=.")
    more["CPPFLAGS"] = f"{workspace.environment(more).variables.get('CPPFLAGS', '')} {prefix_map}"
    environment = workspace.environment(more)

    settings = resolver_inputs()
    del settings["UV_CONSTRAINT"]  # it bounds the lock, and no build
    # The venv is still an earlier build's, or missing.
    host_path = environment.whole()["PATH"].removeprefix(f"{workspace.venv / 'bin'}:")
    return BackendRequest(
        name=job.name,
        source=facts.tree,
        folders=workspace.folders,
        python=find_python(job.target),
        environment=environment,
        setuptools_config="",
        requirements=BuildRequirements(
            without=needless_requirements(job, facts),
            of_recipe=job.recipe.build_requires,
            of_set={wheel.name: wheel for wheel in workspace.needed_wheels},
            locked=dict(workspace.locked_versions),
            exact=list(workspace.options.build_requirements),
            settings=settings,
            constraint_files=build_constraint_files(),
        ),
        config_settings=job.recipe.config_settings,
        tools=compiler_versions({**environment.whole(), "PATH": host_path}),
        system_packages=installed_packages(),
        origin=str(job.origin),
        passed_on=job.recipe.pass_env,
    )


def packaging_request(workspace: Workspace, facts: SourceFacts, variables: Mapping[str, str]) -> BackendRequest:
    """Return the request that packages a compiled tree. setuptools would stage among its files."""
    staging = str(workspace.scratch / "build").replace("%", "%%")
    request = backend_request(workspace, facts, workspace.filled(variables))
    return replace(request, setuptools_config=f"[build]\nbuild_base={staging}\n")


def _version_variables(workspace: Workspace, facts: SourceFacts) -> dict[str, str]:
    """Return the variables that tell a backend the version, if it does not read setuptools-scm's own."""
    variables = {}
    for backend in required_projects(facts.build_requirements) & _VERSION_VARIABLES.keys():
        name = _VERSION_VARIABLES[backend]
        if workspace.version and name not in workspace.recipe_env():
            variables[name] = workspace.version
    return variables


def first_lines(tools: Mapping[str, str]) -> dict[str, str]:
    return {name: printed.partition("\n")[0] for name, printed in tools.items()}


def recorded_tools(request: BackendRequest) -> dict[str, str]:
    return {"python": request.python.version, **first_lines(request.tools)}


def needless_headers(job: Job, facts: SourceFacts, raw: RawWheel) -> list[str]:
    """Warn of each `Build-Without` that names no build requirement. Our own patches serve many versions."""
    unused = needless_requirements(job, facts) - set(raw.asked_for)
    warnings = []
    for patch in job.patches:
        if patch.path.is_relative_to(shipped.PATCHES):
            continue
        for name in patch.build_without:
            if canonicalize_name(name) in unused:
                warnings.append(
                    f"{patch.name}: `Build-Without: {name}` has no effect, as the build does not require it"
                )
    return warnings


class Pep517Builder(Builder[BackendRequest]):
    installs_build_requirements = True

    def takes(self, job: Job, asked: str | None) -> bool:
        return True

    def request(self, workspace: Workspace, located: LocatedSource, facts: SourceFacts) -> BackendRequest:
        # CMake does not read CPPFLAGS, and CFLAGS would replace setuptools' own flags.
        include = shlex.quote(f"-DCMAKE_PROJECT_INCLUDE={workspace.scratch / CMAKE_PREFIX_MAP}")
        variables = _version_variables(workspace, facts)
        variables["CMAKE_ARGS"] = f"{include} {workspace.recipe_env().get('CMAKE_ARGS', '')}".strip()
        return backend_request(workspace, facts, variables)

    def recorded_tools(self, request: BackendRequest) -> dict[str, str]:
        return recorded_tools(request)

    def build(self, reporter: Reporter, request: BackendRequest, out: Path) -> RawWheel:
        from tt_wheels.builders import pep517_hooks  # slow to import, and a warm run builds nothing

        return pep517_hooks.build_wheel(reporter, pep517_hooks.set_up(reporter, request), out)

    def warnings_after_build(self, workspace: Workspace, facts: SourceFacts, raw: RawWheel) -> list[str]:
        return needless_headers(workspace.job, facts, raw)
