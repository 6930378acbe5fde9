"""Where one recipe is built, and the environment of its commands."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.host.environment import NETWORK, TOOLCHAIN, inherited
from tt_wheels.recipe.plan import Job

FAILED_BUILD = "failed.json"


@dataclass(frozen=True)
class Tuning:
    """Settings that change how a build runs, not what a recipe means."""

    jobs: int | None = None
    ccache_remote: str | None = None
    distcc: str | None = None
    image: str | None = None
    build_requirements: Mapping[str, list[str]] = field(default_factory=dict)
    """Exact versions by recipe, to repeat an earlier build."""


@dataclass(frozen=True)
class Workspace:
    """Its paths are the same on every run: ccache and Ninja depend on that."""

    job: Job
    shelf: Path
    tuning: Tuning
    version: str | None = None

    @property
    def tree(self) -> Path:
        # A compile's tree is worth hours, so no other route may wipe it.
        is_kept = self.job.compiles and self.job.route == "source"
        return self.shelf / "work" / ("compile" if is_kept else "tree")

    @property
    def project(self) -> Path:
        return self.tree / self.job.origin.subdirectory

    @property
    def venv(self) -> Path:
        return self.shelf / "work/venv"

    @property
    def scratch(self) -> Path:
        return self.shelf / "work/scratch"

    @property
    def compiled(self) -> Path:
        return Path(self.job.origin.location) if self.job.route == "prebuilt" else self.tree

    def filled(self, variables: Mapping[str, str]) -> dict[str, str]:
        values = {"{version}": self.version or "", "{tree}": self.compiled, "{cache}": self.shelf / "kept"}
        filled = dict(variables)
        for placeholder, value in values.items():
            filled = {name: text.replace(placeholder, str(value)) for name, text in filled.items()}
        return filled

    def recipe_env(self) -> dict[str, str]:
        # Scoped to this project: the plain variable would also set the version of all that the build installs.
        name = f"SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{self.job.name.upper().replace('-', '_')}"
        return {
            "SOURCE_DATE_EPOCH": "315532800",
            "TZ": "UTC",
            "PYTHONHASHSEED": "0",
            **({name: self.version} if self.version else {}),
            **self.filled(self.job.recipe.env),
        }

    def env(self) -> dict[str, str]:
        return {
            **inherited("HOME", "USER", "TMPDIR", "XDG_*", "CCACHE_*", "DISTCC_*", *NETWORK, *TOOLCHAIN),
            "PATH": os.pathsep.join([str(self.venv / "bin"), *os.get_exec_path()]),
            "VIRTUAL_ENV": str(self.venv),
            "LC_ALL": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CEILING_DIRECTORIES": str(self.tree.parent),
            **self.recipe_env(),
        }

    def remember(self, env: Mapping[str, str]) -> None:
        """Leave what `tt-wheels shell` needs, should the next command fail."""
        file = self.shelf / "work" / FAILED_BUILD
        file.touch(mode=0o600)
        file.write_text(json.dumps({"cwd": str(self.project), "env": dict(env)}))

    def forget(self) -> None:
        (self.shelf / "work" / FAILED_BUILD).unlink(missing_ok=True)
