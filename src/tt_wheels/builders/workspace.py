"""The folders in which a recipe is built, and the environment of its commands."""

import json
import os
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels import source
from tt_wheels.recipe.job import Job
from tt_wheels.system.cache.keys import unkeyed
from tt_wheels.system.environment import NETWORK, TOOLCHAIN, inherited
from tt_wheels.system.files import write_whole
from tt_wheels.system.owned import remove_tree
from tt_wheels.system.redact import conceal, hidden, is_secret_by_name, note_private

FAILED_BUILD = "work/failed.json"
# Where temporary files go, how compiles are sped up, and how the network is reached.
_CHANGE_NO_WHEEL = ("TMPDIR", "XDG_*", "CCACHE_*", "DISTCC_*", "GIT_CONFIG_*", *NETWORK)


@dataclass(frozen=True)
class BuildOptions:
    """Settings that change how a build runs, not what a recipe means."""

    jobs: int | None = None
    ccache_remote: str | None = None
    distcc: str | None = None
    image: str | None = None
    build_requirements: Sequence[str] = ()
    """Exact versions, to repeat an earlier build."""
    outputs: Sequence[Path] = ()
    """The folders that this run writes to, such as the wheelhouse. They never count as part of a source."""


@dataclass(frozen=True)
class NeededWheel:
    """A wheel that another wheel is built against."""

    name: str
    version: str
    sha256: str
    path: Path = unkeyed("`sha256` tells its content")


@dataclass(frozen=True)
class Environment:
    """All variables of a build's command."""

    variables: dict[str, str]
    unkeyed_variables: dict[str, str] = unkeyed("secrets of `pass-env`, and the variables in _CHANGE_NO_WHEEL")

    def whole(self, defaults: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return all variables. `defaults` win over the user's own environment, and lose to a recipe's."""
        whole = {**self.variables, **self.unkeyed_variables}
        for name, value in (defaults or {}).items():
            if name not in self.variables:
                whole[name] = value
        return whole


def without_secrets(variables: Mapping[str, str], pass_env: Sequence[str] = ()) -> Environment:
    """Keep the secrets that `pass_env` lets in out of the key, since a new token changes no wheel."""
    secrets = {}
    for name, value in inherited(*pass_env).items():
        if variables.get(name) == value and is_secret_by_name(name, value):
            secrets[name] = value
    return Environment({name: value for name, value in variables.items() if name not in secrets}, secrets)


@dataclass(frozen=True)
class Folders:
    """Where a recipe is built. The paths are the same on every run: ccache and Ninja depend on that."""

    folder: Path
    """The recipe's part of the cache."""
    tree: Path
    """Our patched copy of the source."""
    compiled: Path
    """The tree that holds the compiled libraries."""
    subdirectory: str
    place: str
    """The path to `tree` in the copy of a larger checkout, with a closing slash. Usually empty."""

    @property
    def top(self) -> Path:
        """The top folder of the copy."""
        return source.folder_above(self.tree, self.place)

    def source_files(self) -> list[str]:
        """Return the files of `tree` that the source or a patch put there."""
        return source.source_files(self.top, self.place)

    @property
    def project(self) -> Path:
        return self.tree / self.subdirectory

    @property
    def venv(self) -> Path:
        return self.folder / "work/venv"

    @property
    def scratch(self) -> Path:
        return self.folder / "work/scratch"

    @property
    def kept(self) -> Path:
        """The folder for downloads and caches that a later build can use again."""
        return self.folder / "kept"

    def save_for_shell(self, env: Mapping[str, str], passed_on: Sequence[str]) -> None:
        """Save the folder and variables for `tt-wheels shell`, in case the next command fails."""
        file = self.folder / FAILED_BUILD
        file.unlink(missing_ok=True)
        file.touch(mode=0o600)
        withheld = list(inherited(*passed_on))
        withheld += [name for name, value in env.items() if conceal(hidden(value, name)) != value]
        saved = {name: value for name, value in env.items() if name not in withheld}
        file.write_text(json.dumps({"cwd": str(self.project), "env": saved, "withheld": withheld}))

    def remove_environment(self) -> None:
        (self.folder / FAILED_BUILD).unlink(missing_ok=True)
        remove_tree(self.venv)
        remove_tree(self.scratch)

    @property
    def _last_build(self) -> Path:
        return self.top.with_suffix(".built")

    def remember_build(self, key: str) -> None:
        """Note which build the tree's libraries belong to."""
        (self.folder / FAILED_BUILD).unlink(missing_ok=True)
        if self.tree.is_dir():
            write_whole(self._last_build, key)

    def forget_build(self) -> None:
        self._last_build.unlink(missing_ok=True)

    def holds_build(self, key: str) -> bool:
        return self.tree.is_dir() and self._last_build.is_file() and self._last_build.read_bytes() == key.encode()


@dataclass(frozen=True)
class Workspace(Folders):
    """A job and its folders. A builder makes a build's request from this, and the build sees only the request."""

    job: Job
    options: BuildOptions
    version: str | None = None
    """Known once the source is laid out."""
    needed_wheels: Sequence[NeededWheel] = ()
    locked_versions: Mapping[str, str] = field(default_factory=dict)
    """The third parties that the build must get in the version that the set installs."""

    @property
    def folders(self) -> Folders:
        return Folders(self.folder, self.tree, self.compiled, self.subdirectory, self.place)

    def filled(self, variables: Mapping[str, str]) -> dict[str, str]:
        filled = {}
        for name, text in variables.items():
            text = text.replace("{version}", self.version or "")
            text = text.replace("{tree}", str(self.compiled))
            filled[name] = text.replace("{cache}", str(self.kept))
        return filled

    def recipe_env(self) -> dict[str, str]:
        env = {"SOURCE_DATE_EPOCH": "315532800", "TZ": "UTC", "PYTHONHASHSEED": "0"}
        if self.version:
            # Scoped to this project: the plain variable would also set the version of all that the build installs.
            project = self.job.name.upper().replace("-", "_")
            env[f"SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{project}"] = self.version
        env.update(self.filled(self.job.recipe.env))
        for name, value in inherited(*self.job.recipe.pass_env).items():
            note_private(value)
            env[name] = value
        return env

    def environment(self, more: Mapping[str, str] | None = None) -> Environment:
        """Return the variables of a command in the build's venv. `more` comes last, and wins."""
        # Each nox session has a venv of its own, and changing sessions must not build anything again.
        path = [folder for folder in os.get_exec_path() if folder != sysconfig.get_path("scripts")]
        unkeyed_variables = inherited(*_CHANGE_NO_WHEEL)
        unkeyed_variables["PATH"] = os.pathsep.join([str(self.venv / "bin"), *os.get_exec_path()])
        of_recipe = {**self.recipe_env(), **(more or {})}
        for name in of_recipe:
            unkeyed_variables.pop(name, None)
        split = without_secrets(
            {
                **inherited("HOME", "USER", *TOOLCHAIN),
                "PATH": os.pathsep.join(dict.fromkeys(path)),
                "VIRTUAL_ENV": str(self.venv),
                "LC_ALL": "C.UTF-8",
                "PYTHONDONTWRITEBYTECODE": "1",
                "GIT_CEILING_DIRECTORIES": str(self.top.parent),
                **of_recipe,
            },
            self.job.recipe.pass_env,
        )
        return Environment(split.variables, {**unkeyed_variables, **split.unkeyed_variables})

    def env(self) -> dict[str, str]:
        return self.environment().whole()
