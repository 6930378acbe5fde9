"""Build under cibuildwheel, with our repair as its repair step."""

import importlib.metadata
import os
import shlex
import shutil
import sys
from pathlib import Path

from tt_wheels.host.files import emptied
from tt_wheels.host.process import Command, Runner
from tt_wheels.host.python import MINOR, target_python
from tt_wheels.host.uv import uv
from tt_wheels.recipe.model import Container
from tt_wheels.stages.build.compile import ccache_counts, compile_failure, job_count, launcher_env, ninja_progress
from tt_wheels.stages.build.workspace import Workspace
from tt_wheels.wheel.policy import host_arch

_KIT = ".tt-wheels"
_REPAIR_NEEDS = ("auditwheel", "click", "deflate", "packaging", "patchelf", "pyelftools")
_CCACHE = "/tt-wheels-ccache"


def engine() -> str | None:
    """The user's choice, or the first that answers: a docker client is often there without its daemon."""
    chosen = os.environ.get("CIBW_CONTAINER_ENGINE", "").partition(";")[0].strip().removeprefix("name:").strip()
    for name in [chosen] if chosen else ["docker", "podman"]:
        if shutil.which(name) and Runner().run([name, "info"], check=False, timeout=8).ok:
            return name
    return None


def image_of(space: Workspace, settings: Container) -> str:
    return space.tuning.image or settings.image


def image_id(program: str, image: str) -> str | None:
    process = Runner().run([program, "image", "inspect", "--format={{.Id}}", "--", image], check=False)
    return process.stdout.strip() if process.ok else None


def _pack_repair_kit(runner: Runner, kit: Path) -> None:
    """This very code and its libraries travel with the project, so that the container needs no network for them."""
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in _REPAIR_NEEDS]
    platform = f"--python-platform={host_arch()}-manylinux_2_28"
    uv(runner, "pip", "install", "--python", target_python().executable, platform, "--target", kit, *pins)
    shutil.copytree(Path(__file__).parents[2], kit / "tt_wheels", ignore=shutil.ignore_patterns("data", "__pycache__"))


def _repair_command(space: Workspace, settings: Container) -> str:
    rules = space.job.recipe.repair
    options = [f"--lib-dir={Path('/project', folder)}" for folder in [*settings.lib_dirs, *rules.lib_dirs]]
    options += [f"--exclude={glob}" for glob in rules.exclude] + [f"--add-lib={name}" for name in rules.add_libs]
    kit = f'PYTHONPATH=/project/{_KIT} PATH="/project/{_KIT}/bin:$PATH"'
    # cibuildwheel takes only a shell string, so every word of the recipe's is quoted.
    return f"{kit} python -m tt_wheels repair {{wheel}} -w {{dest_dir}} {shlex.join(options)}"


def run_cibuildwheel(runner: Runner, space: Workspace, settings: Container) -> tuple[Path, dict[str, int]]:
    program, image = engine() or "docker", image_of(space, settings)
    _pack_repair_kit(runner, space.tree / _KIT)
    output = emptied(space.scratch)
    # The container is thrown away, so ccache's folder is all that lets a later compile resume.
    ccache = space.shelf / "kept/ccache"
    ccache.mkdir(parents=True, exist_ok=True)
    (ccache / "stats.log").unlink(missing_ok=True)
    probe = [program, "run", "--rm", "--network=none", "--entrypoint=ccache", image, "--version"]
    has_ccache = runner.run(probe, check=False).ok
    inside = {
        **space.recipe_env(),
        **launcher_env(space, "/project", f"{_CCACHE}/stats.log", has_ccache=has_ccache),
        "CCACHE_DIR": _CCACHE,
        **space.filled(settings.env),
    }
    if space.job.recipe.compile:
        inside["CMAKE_BUILD_PARALLEL_LEVEL"] = str(job_count(space, space.job.recipe.compile))
    volume = shlex.quote(f"--volume={ccache}:{_CCACHE}:z")
    chosen = os.environ.get("CIBW_CONTAINER_ENGINE") or program
    env = {
        "CIBW_BUILD_FRONTEND": "build",
        "CIBW_BUILD_VERBOSITY": "1",
        "CIBW_TEST_SKIP": "*",  # the smoke stage tests the whole set
        **os.environ,
        **inside,
        "CIBW_ENVIRONMENT_PASS_LINUX": " ".join([*inside, os.environ.get("CIBW_ENVIRONMENT_PASS_LINUX", "")]),
        "CIBW_CONTAINER_ENGINE": (
            chosen.replace("create_args:", f"create_args: {volume}")
            if "create_args:" in chosen
            else f"{chosen}; create_args: {volume}"
        ),
        f"CIBW_MANYLINUX_{host_arch().upper()}_IMAGE": image,
        "CIBW_REPAIR_WHEEL_COMMAND_LINUX": _repair_command(space, settings),
    }
    only = f"--only=cp{MINOR.replace('.', '')}-manylinux_{host_arch()}"
    command: Command = [
        sys.executable,
        "-m",
        "cibuildwheel",
        only,
        "--output-dir",
        output,
        space.job.origin.subdirectory or ".",
    ]
    process = runner.run(command, cwd=space.tree, env=env, on_line=ninja_progress(runner), check=False)
    if not process.ok:
        raise compile_failure(process, "Mend it and run again. CIBW_DEBUG_KEEP_CONTAINER=1 keeps the container.")
    return next(output.glob("*.whl")), ccache_counts(ccache / "stats.log")
