"""Build under cibuildwheel, with our repair as its repair step."""

import importlib.metadata
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from tt_wheels.host import containers
from tt_wheels.host.environment import inherited
from tt_wheels.host.files import emptied
from tt_wheels.host.process import Runner
from tt_wheels.host.python import Target, find_python
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.settings import load_settings
from tt_wheels.host.uv import uv
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, SourceRecord
from tt_wheels.routes import compiling, container_network, preflight
from tt_wheels.routes.base import Problem, Route, SourceTree
from tt_wheels.routes.workspace import Workspace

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
_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH")
_PLAIN_VALUE = re.compile(r"[\w.-]{0,24}")


def _passed_by_user() -> list[str]:
    return os.environ.get("CIBW_ENVIRONMENT_PASS_LINUX", "").split()


def _users_variables() -> dict[str, str]:
    """cibuildwheel's own, and those that it is told to pass on."""
    variables = inherited("CIBW_*", *_passed_by_user())
    return {name: variables[name] for name in sorted(variables) if name not in _CHANGE_NOTHING}


def _table(space: Workspace) -> model.Container:
    assert space.job.recipe.container
    return space.job.recipe.container


def _image(space: Workspace) -> str:
    return space.options.image or _table(space).image


def _pack_repair_kit(runner: Runner, target: Target, kit: Path) -> None:
    """This very code and its libraries travel with the project, so that the container needs no network for them."""
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in _REPAIR_NEEDS]
    platform = f"--python-platform={target.cpu}-manylinux_2_28"
    uv(runner, "pip", "install", "--python", find_python(target).executable, platform, "--target", kit, *pins)
    shutil.copytree(Path(__file__).parents[1], kit / "tt_wheels", ignore=shutil.ignore_patterns("data", "__pycache__"))


def _repair_options(space: Workspace) -> list[str]:
    rules = space.job.recipe.repair
    options = []
    for folder in [*_table(space).lib_dirs, *rules.lib_dirs]:
        options.append(f"--lib-dir={Path('/project', folder)}")
    for glob in rules.exclude:
        options.append(f"--exclude={glob}")
    for name in rules.add_libs:
        options.append(f"--add-lib={name}")
    if rules.disable_isa_ext_check:
        options.append("--disable-isa-ext-check")
    return options


def _repair_command(space: Workspace) -> str:
    """cibuildwheel takes only a shell string, so every word of the recipe's is quoted."""
    words = [f"PYTHONPATH=/project/{_KIT}", f'PATH="/project/{_KIT}/bin:$PATH"']
    words += ["python", "-m", "tt_wheels", "repair", "{wheel}", "-w", "{dest_dir}"]
    words += map(shlex.quote, _repair_options(space))
    return " ".join(words)


def _variables_inside(runner: Runner, space: Workspace, engine: str) -> dict[str, str]:
    probe = [engine, "run", "--rm", "--network=none", "--entrypoint=ccache", _image(space), "--version"]
    has_ccache = runner.run(probe, check=False).ok
    inside = space.recipe_env()
    inside.update(compiling.launcher_env(space, "/project", f"{_CCACHE}/stats.log", has_ccache=has_ccache))
    inside["CCACHE_DIR"] = _CCACHE
    inside.update(space.filled(_table(space).env))
    if space.job.recipe.compile:
        inside["CMAKE_BUILD_PARALLEL_LEVEL"] = str(compiling.job_count(space, space.job.recipe.compile))
    return inside


def _engine_setting(engine: str, ccache: Path) -> str:
    setting = os.environ.get("CIBW_CONTAINER_ENGINE") or engine
    if "create_args:" not in setting:
        setting += ";create_args:"
    volume = shlex.quote(f"--volume={ccache}:{_CCACHE}:z")
    return setting.replace("create_args:", " ".join(["create_args:", volume, ""]))


def _network() -> container_network.Network:
    engine_setting = os.environ.get("CIBW_CONTAINER_ENGINE", "")
    return container_network.network_inside(load_settings(folders_too=False), engine_setting)


def _network_variables(space: Workspace) -> dict[str, str]:
    bundle = f"{_KIT}/certificates.pem"
    settings = load_settings(folders_too=False)
    trust = container_network.share_certificates(settings, space.tree / bundle, f"/project/{bundle}")
    variables = {**_network().variables, **trust}
    return {name: value for name, value in variables.items() if name not in _passed_by_user()}


def cibuildwheel_env(inside: dict[str, str]) -> dict[str, str]:
    """An environment in which cibuildwheel gives the build these variables, unless the user's own say otherwise.

    A project's `environment` table beats what is merely passed, so they are added at its end.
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


def _run_cibuildwheel(runner: Runner, space: Workspace, ccache: Path) -> Path:
    target = space.job.target
    engine = containers.engine() or "docker"
    env = cibuildwheel_env({**_network_variables(space), **_variables_inside(runner, space, engine)})
    env["CIBW_CONTAINER_ENGINE"] = _engine_setting(engine, ccache)
    env[f"CIBW_MANYLINUX_{target.cpu.upper()}_IMAGE"] = _image(space)
    env["CIBW_REPAIR_WHEEL_COMMAND_LINUX"] = _repair_command(space)

    output = emptied(space.scratch)
    command: list[str | Path] = [sys.executable, "-m", "cibuildwheel", f"--only={target.tag}-manylinux_{target.cpu}"]
    command += ["--output-dir", output, space.job.origin.subdirectory or "."]
    process = runner.run(command, cwd=space.tree, env=env, on_line=compiling.ninja_progress(runner), check=False)
    if not process.ok:
        raise compiling.compile_failure(
            process, "Fix it and run again. CIBW_DEBUG_KEEP_CONTAINER=1 keeps the container."
        )
    return next(output.glob("*.whl"))


class Container(Route):
    label = "container"
    compiles = True
    links_to_its_tree = False

    def takes(self, job: Job, asked: str | None) -> bool:
        return asked == self.label and bool(job.recipe.container)

    def tools(self, space: Workspace) -> dict[str, str]:
        return {"image": _image(space), "image id": containers.image_id(_image(space)) or "none"}

    def variables(self, space: Workspace) -> dict[str, str]:
        """A command or a list of assignments may hold a secret anywhere, so only a short word is shown."""
        shown = {}
        for name, value in _users_variables().items():
            if name.startswith("CIBW_") and not _SECRET_NAME.search(name) and _PLAIN_VALUE.fullmatch(value):
                shown[name] = value
            else:
                shown[name] = "set, and not recorded"
        return shown

    def inputs(self, space: Workspace) -> dict[str, object]:
        inputs: dict[str, object] = {
            "`env` in the recipe": space.job.recipe.env,
            "`container` in the recipe": _table(space).env,
            "`repair` in the recipe": _repair_options(space),
        }
        for name, value in _users_variables().items():
            inputs[f"${name}"] = value
        return inputs

    def check_host(self, space: Workspace) -> list[Problem]:
        return [*preflight.container(_image(space), _table(space)), *_network().problems, *preflight.room(space)]

    def check_checkout(self, space: Workspace) -> list[Problem]:
        return preflight.submodules(space)

    def check_tree(self, space: Workspace, facts: SourceFacts | None) -> list[Problem]:
        return preflight.submodules(space)

    def steps(self, space: Workspace) -> list[str]:
        return [*super().steps(space), f"compile with cibuildwheel in {_image(space)}"]

    def build(self, reporter: Reporter, tree: SourceTree, out: Path) -> RawWheel:
        space = tree.space
        # The container is thrown away, so ccache's folder is all that lets a later compile resume.
        ccache = space.kept / "ccache"
        ccache.mkdir(parents=True, exist_ok=True)
        (ccache / "stats.log").unlink(missing_ok=True)
        with reporter.step(f"{space.job.name}: build in {_image(space)}") as runner:
            _pack_repair_kit(runner, space.job.target, space.tree / _KIT)
            wheel = _run_cibuildwheel(runner, space, ccache)
        wheel.rename(out / wheel.name)
        return RawWheel(file=wheel.name, ccache=compiling.ccache_counts(ccache / "stats.log"))

    def described(self, source: SourceRecord) -> str:
        return "built in a container"
