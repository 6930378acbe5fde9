"""Turn a patched tree into a raw wheel, by the job's route."""

import functools
import importlib.metadata
import os
import shlex
import shutil
from collections.abc import Collection
from pathlib import Path

from tt_wheels.host.reporter import Reporter
from tt_wheels.host.process import Runner
from tt_wheels.host.python import target_python
from tt_wheels.records import Built
from tt_wheels.stages.build.workspace import Workspace


@functools.cache
def version_line(program: str) -> str:
    if not shutil.which(program):
        return "none"
    return Runner().run([program, "--version"], check=False).stdout.partition("\n")[0]


def tool_versions(space: Workspace) -> dict[str, str]:
    """The tools that can leave their mark on this job's wheel."""
    job = space.job
    tools = {name: importlib.metadata.version(name) for name in ("tt-wheels", "auditwheel", "patchelf", "deflate")}
    if job.route == "container" and job.recipe.container:
        from tt_wheels.stages.build import container

        image = container.image_of(space, job.recipe.container)
        program = container.engine()
        return {**tools, "image": image, "image id": (program and container.image_id(program, image)) or "none"}
    if job.route != "release" and not job.recipe.tree:
        tools["python"] = target_python().version
        programs = {"cc": os.environ.get("CC") or "cc"}
        if job.compiles:
            programs |= {"c++": os.environ.get("CXX") or "c++", "cmake": "cmake", "ninja": "ninja"}
        tools |= {name: version_line(shlex.split(command)[0]) for name, command in programs.items()}
    return tools


def build_raw(reporter: Reporter, space: Workspace, without: Collection[str]) -> tuple[Path, Built]:
    """`without` names the build requirements that the applied patches made needless."""
    # A warm run builds nothing, and should not pay for importing these.
    from tt_wheels.stages.build import backend, container, tree
    from tt_wheels.stages.build.compile import run_compile

    job, recipe = space.job, space.job.recipe
    requirements: list[str] = []
    ccache: dict[str, int] = {}
    if recipe.tree:
        with reporter.step(f"{job.name}: pack {', '.join(recipe.tree.folders)}"):
            wheel = tree.pack(space, recipe.tree)
    elif job.route == "container" and recipe.container:
        with reporter.step(f"{job.name}: build in {container.image_of(space, recipe.container)}") as runner:
            wheel, ccache = container.run_cibuildwheel(runner, space, recipe.container)
    else:
        with reporter.step(f"{job.name}: install build requirements") as runner:
            env = space.filled(recipe.compile.package_env) if recipe.compile else {}
            builder = backend.Backend(runner, space, without, env)
        if job.compiles and recipe.compile:
            with reporter.step(f"{job.name}: compile") as runner:
                ccache = run_compile(runner, space, recipe.compile)
        with reporter.step(f"{job.name}: {'package' if recipe.compile else 'build'}") as builder.runner:
            wheel = builder.build_wheel()
            requirements = builder.installed()
    space.forget()
    return wheel, Built(file=wheel.name, build_requirements=requirements, ccache=ccache)
