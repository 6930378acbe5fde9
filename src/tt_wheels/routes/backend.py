"""Build a project through its own PEP 517 backend."""

import os
import shlex
from pathlib import Path

from tt_wheels.host.environment import TOOLCHAIN, inherited
from tt_wheels.host.python import find_python
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.tools import version_line
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel
from tt_wheels.routes.base import Route, SourceTree
from tt_wheels.routes.workspace import Workspace


def compiler_version(variable: str, default: str) -> str:
    command = shlex.split(os.environ.get(variable, "")) or [default]
    return version_line(command[0])


class Backend(Route):
    code: tuple[str, ...] = ("tt_wheels.routes.pep517",)

    def takes(self, job: Job, asked: str | None) -> bool:
        return True

    def tools(self, space: Workspace) -> dict[str, str]:
        return {"python": find_python(space.job.target).version, "cc": compiler_version("CC", "cc")}

    def inputs(self, space: Workspace) -> dict[str, object]:
        inputs: dict[str, object] = {
            "`env` in the recipe": space.job.recipe.env,
            "the recorded build requirements": space.options.build_requirements,
        }
        for name, value in inherited(*TOOLCHAIN).items():
            inputs[f"${name}"] = value
        return inputs

    def packaging_variables(self, space: Workspace) -> dict[str, str]:
        return {}

    def before_packaging(self, reporter: Reporter, space: Workspace) -> dict[str, int]:
        """Runs once the build requirements are installed. Returns ccache's counts."""
        return {}

    def build(self, reporter: Reporter, tree: SourceTree, out: Path) -> RawWheel:
        from tt_wheels.routes import pep517  # slow to import, and a warm run builds nothing

        space = tree.space
        with reporter.step(f"{space.job.name}: install build requirements") as runner:
            environment = pep517.set_up(runner, tree, self.packaging_variables(space))
        ccache = self.before_packaging(reporter, space)
        with reporter.step(f"{space.job.name}: build the wheel") as runner:
            wheel = pep517.build_wheel(runner, environment, out)
            requirements = pep517.installed(runner, environment)
        warnings = pep517.names_without_effect(tree, environment)
        return RawWheel(file=wheel.name, build_requirements=requirements, ccache=ccache, warnings=warnings)
