"""Build under cibuildwheel, with our repair as its repair step."""

import importlib.metadata
import importlib.util
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.builders import preflight
from tt_wheels.builders.base import Builder, Problem
from tt_wheels.builders.cmake import compiling, ninja
from tt_wheels.builders.container import engine as containers
from tt_wheels.builders.container import network
from tt_wheels.builders.workspace import BuildOptions, Environment, Folders, Workspace, without_secrets
from tt_wheels.network.settings import load_settings
from tt_wheels.network.uv import uv
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, SourceRecord, TreeState
from tt_wheels.source import LocatedSource
from tt_wheels.system.cache.keys import unkeyed
from tt_wheels.system.environment import inherited
from tt_wheels.system.files import emptied
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target, find_python
from tt_wheels.system.redact import hidden
from tt_wheels.system.reporter import Reporter

_KIT = ".tt-wheels"
_REPAIR_NEEDS = ("auditwheel", "click", "deflate", "packaging", "patchelf", "pyelftools")
_CCACHE = "/tt-wheels-ccache"
_CARRIER = "TT_WHEELS_INSIDE_"
_DEFAULTS = {
    "CIBW_BUILD_FRONTEND": "build",
    "CIBW_BUILD_VERBOSITY": "1",
    "CIBW_TEST_SKIP": "*",  # the smoke test is of the whole set
}
_CHANGE_NOTHING = ("CIBW_BUILD_VERBOSITY", "CIBW_DEBUG_KEEP_CONTAINER", "CIBW_DEBUG_TRACEBACK", "CIBW_CACHE_PATH")
_PLAIN_VALUE = re.compile(r"[\w.-]{0,24}")


@dataclass(frozen=True)
class ContainerRequest:
    name: str
    source: TreeState
    folders: Folders
    target: Target
    tools: dict[str, str]
    repair_command: str
    inside: Environment
    """The variables that the recipe sets in the container."""
    users_variables: dict[str, str]
    options: BuildOptions = unkeyed("ccache and distcc change only the time")
    jobs: int | None = unkeyed("it changes only the time")


def _passed_by_user() -> list[str]:
    return os.environ.get("CIBW_ENVIRONMENT_PASS_LINUX", "").split()


def _users_variables() -> dict[str, str]:
    """Return the user's CIBW_ variables, and the variables that cibuildwheel is told to pass on."""
    variables = inherited("CIBW_*", *_passed_by_user())
    return {name: variables[name] for name in sorted(variables) if name not in _CHANGE_NOTHING}


def _table(workspace: Workspace) -> model.Container:
    assert workspace.job.recipe.container
    return workspace.job.recipe.container


def _image(workspace: Workspace) -> str:
    return workspace.options.image or _table(workspace).image


def _pack_repair_kit(runner: Runner, target: Target, kit: Path) -> None:
    """Copy tt-wheels and repair's libraries into the project, so that the container needs no network for them."""
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in _REPAIR_NEEDS]
    platform = f"--python-platform={target.cpu}-manylinux_2_28"
    uv(runner, "pip", "install", "--python", find_python(target).executable, platform, "--target", kit, *pins)
    shutil.copytree(Path(__file__).parents[2], kit / "tt_wheels", ignore=shutil.ignore_patterns("data", "__pycache__"))


def _repair_options(workspace: Workspace) -> list[str]:
    rules = workspace.job.recipe.repair
    options = []
    for folder in [*_table(workspace).lib_dirs, *rules.lib_dirs]:
        options.append(f"--lib-dir={Path('/project', folder)}")
    for glob in rules.exclude:
        options.append(f"--exclude={glob}")
    for name in rules.add_libs:
        options.append(f"--add-lib={name}")
    if rules.disable_isa_ext_check:
        options.append("--disable-isa-ext-check")
    return options


def _repair_command(workspace: Workspace) -> str:
    """Return the repair command. cibuildwheel takes only a shell string, so the recipe's words are quoted."""
    words = [f"PYTHONPATH=/project/{_KIT}", f'PATH="/project/{_KIT}/bin:$PATH"']
    words += ["python", "-m", "tt_wheels", "repair", "{wheel}", "-w", "{dest_dir}"]
    words += map(shlex.quote, _repair_options(workspace))
    return " ".join(words)


def _variables_inside(runner: Runner, request: ContainerRequest, engine: str) -> dict[str, str]:
    probe = [engine, "run", "--rm", "--network=none", "--entrypoint=ccache", request.tools["image"], "--version"]
    has_ccache = runner.run(probe, check=False).ok
    speed = compiling.launcher_env(request.options, "/project", f"{_CCACHE}/stats.log", has_ccache=has_ccache)
    speed["CCACHE_DIR"] = _CCACHE
    if request.jobs:
        speed["CMAKE_BUILD_PARALLEL_LEVEL"] = str(request.jobs)
    return request.inside.whole(speed)


def _engine_setting(engine: str, ccache: Path) -> str:
    setting = os.environ.get("CIBW_CONTAINER_ENGINE") or engine
    if "create_args:" not in setting:
        setting += ";create_args:"
    volume = shlex.quote(f"--volume={ccache}:{_CCACHE}:z")
    return setting.replace("create_args:", " ".join(["create_args:", volume, ""]))


def _network() -> network.Network:
    engine_setting = os.environ.get("CIBW_CONTAINER_ENGINE", "")
    return network.network_inside(load_settings(with_folders=False), engine_setting)


def _network_variables(tree: Path) -> dict[str, str]:
    bundle = f"{_KIT}/certificates.pem"
    settings = load_settings(with_folders=False)
    trust = network.share_certificates(settings, tree / bundle, f"/project/{bundle}")
    variables = {**_network().variables, **trust}
    return {name: value for name, value in variables.items() if name not in _passed_by_user()}


def cibuildwheel_env(inside: dict[str, str]) -> dict[str, str]:
    """Return an environment in which cibuildwheel gives the build these variables, unless the user overrides them.

    A project's `environment` table overrides variables that are only passed on, so ours are added at its end.
    Each value travels under a second name, and so needs no quoting.
    """
    carriers = {f"{_CARRIER}{name}": value for name, value in inside.items()}
    assignments = [f'{name}="${_CARRIER}{name}"' for name in inside]
    env = {**_DEFAULTS, **os.environ, **carriers}
    env["CIBW_ENVIRONMENT_PASS_LINUX"] = " ".join([*carriers, *_passed_by_user()])

    setting = "CIBW_ENVIRONMENT"
    if "CIBW_ENVIRONMENT_LINUX" in env:
        setting = "CIBW_ENVIRONMENT_LINUX"
    if setting in env:  # the user has replaced the project's table
        assignments.append(env[setting])
    else:
        env["CIBW_INHERIT"] = ";".join(filter(None, [env.get("CIBW_INHERIT"), "environment:append"]))
    env[setting] = " ".join(assignments)
    return env


def _run_cibuildwheel(runner: Runner, request: ContainerRequest, ccache: Path) -> Path:
    """Run the build, and return its wheel. Of the host's own variables, the container gets only network settings."""
    target = request.target
    folders = request.folders
    engine = containers.engine() or "docker"
    env = cibuildwheel_env({**_network_variables(folders.tree), **_variables_inside(runner, request, engine)})
    env["CIBW_CONTAINER_ENGINE"] = _engine_setting(engine, ccache)
    env[f"CIBW_MANYLINUX_{target.cpu.upper()}_IMAGE"] = request.tools["image"]
    env["CIBW_REPAIR_WHEEL_COMMAND_LINUX"] = request.repair_command

    output = emptied(folders.scratch)
    command: list[str | Path] = [sys.executable, "-m", "cibuildwheel", f"--only={target.tag}-manylinux_{target.cpu}"]
    command += ["--output-dir", output, folders.subdirectory or "."]
    process = runner.run(command, cwd=folders.tree, env=env, on_line=ninja.BuildProgress(runner, None), check=False)
    if not process.ok:
        raise process.failure("Fix it and run again. CIBW_DEBUG_KEEP_CONTAINER=1 keeps the container.")
    return next(output.glob("*.whl"))


class ContainerBuilder(Builder[ContainerRequest]):
    label = "container"
    compiles = True
    links_to_its_tree = False

    def takes(self, job: Job, asked: str | None) -> bool:
        return asked == self.label and bool(job.recipe.container)

    def request(self, workspace: Workspace, located: LocatedSource, facts: SourceFacts) -> ContainerRequest:
        job = workspace.job
        tools = {"image": _image(workspace), "image id": containers.image_id(_image(workspace)) or "none"}
        if importlib.util.find_spec("cibuildwheel"):  # the preflight says so if it is missing
            tools["cibuildwheel"] = importlib.metadata.version("cibuildwheel")
        inside = {**workspace.recipe_env(), **workspace.filled(_table(workspace).env)}
        return ContainerRequest(
            name=job.name,
            source=facts.tree,
            folders=workspace.folders,
            target=job.target,
            tools=tools,
            repair_command=_repair_command(workspace),
            inside=without_secrets(inside, job.recipe.pass_env),
            users_variables=_users_variables(),
            options=workspace.options,
            jobs=compiling.job_count(workspace, job.recipe.compile) if job.recipe.compile else None,
        )

    def recorded_tools(self, request: ContainerRequest) -> dict[str, str]:
        """Return the tools and variables for the manifest. A long value may hold a secret, so it is not recorded."""
        shown = dict(request.tools)
        for name, value in request.users_variables.items():
            if name.startswith("CIBW_") and hidden(value, name) == value and _PLAIN_VALUE.fullmatch(value):
                shown[f"${name}"] = value
            else:
                shown[f"${name}"] = "set, and not recorded"
        return shown

    def check_host(self, workspace: Workspace) -> list[Problem]:
        return [
            *preflight.container(_image(workspace), _table(workspace)),
            *_network().problems,
            *preflight.room(workspace),
        ]

    def check_checkout(self, workspace: Workspace) -> list[Problem]:
        return preflight.submodules(workspace)

    def check_tree(self, workspace: Workspace, facts: SourceFacts | None) -> list[Problem]:
        return preflight.submodules(workspace)

    def steps(self, workspace: Workspace) -> list[str]:
        return [*super().steps(workspace), f"compile with cibuildwheel in {_image(workspace)}"]

    def build(self, reporter: Reporter, request: ContainerRequest, out: Path) -> RawWheel:
        # The container is thrown away, so ccache's folder is all that lets a later compile resume.
        ccache = request.folders.kept / "ccache"
        ccache.mkdir(parents=True, exist_ok=True)
        (ccache / "stats.log").unlink(missing_ok=True)
        with reporter.step(f"{request.name}: build in {request.tools['image']}") as runner:
            _pack_repair_kit(runner, request.target, request.folders.tree / _KIT)
            wheel = _run_cibuildwheel(runner, request, ccache)
        wheel.rename(out / wheel.name)
        return RawWheel(file=wheel.name, ccache=compiling.ccache_counts(ccache / "stats.log"))

    def described(self, source: SourceRecord) -> str:
        return "built in a container"
