"""Build a wheel through its PEP 517 backend, in a uv venv of the target Python."""

import shlex
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import build
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput, Failed
from tt_wheels.host.files import emptied
from tt_wheels.host.process import Runner
from tt_wheels.host.python import target_python
from tt_wheels.host.uv import make_venv, uv
from tt_wheels.stages.build.workspace import Workspace


class Backend:
    """Creating it installs the static build requirements, so that a lack shows before a long compile."""

    def __init__(self, runner: Runner, space: Workspace, without: Collection[str], env: Mapping[str, str]) -> None:
        self.runner, self.space = runner, space
        self.without = set(map(canonicalize_name, without))
        emptied(space.scratch)
        self.python = make_venv(runner, target_python().executable, space.venv)
        # setuptools would otherwise stage in ./build, among a compile's files and an earlier run's leftovers.
        (space.scratch / "setup.cfg").write_text(
            f"[build]\nbuild_base = {space.scratch / 'build'}\n".replace("%", "%%")
        )
        self.env = {**space.env(), "DIST_EXTRA_CONFIG": str(space.scratch / "setup.cfg"), **env}
        # Keeps the cache's path out of debug information.
        prefix_map = shlex.quote(f"-ffile-prefix-map={space.shelf}=.")
        self.env["CPPFLAGS"] = f"{self.env.get('CPPFLAGS', '')} {prefix_map}"
        try:
            self.builder = build.ProjectBuilder(space.project, str(self.python), self._run_hook)
        except build.BuildException as error:
            raise BadInput(f"{space.job.origin}: {error}", "Mend the project's pyproject.toml.") from None
        self._install(self.builder.build_system_requires)

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        self.runner.run(cmd, cwd=Path(cwd) if cwd else None, env={**self.env, **(extra_environ or {})})

    def _install(self, requirements: Iterable[str]) -> None:
        wanted = sorted(r for r in requirements if canonicalize_name(Requirement(r).name) not in self.without)
        if wanted:
            constraints = self.space.scratch / "constraints.txt"
            constraints.write_text("\n".join(self.space.tuning.build_requirements.get(self.space.job.name, [])))
            install = ["pip", "install", f"--python={self.python}", "--constraints", constraints.name]
            uv(self.runner, *install, "--", *wanted, cwd=constraints.parent)

    def installed(self) -> list[str]:
        return uv(self.runner, "pip", "freeze", "--python", self.python).stdout.splitlines()

    def build_wheel(self) -> Path:
        self.space.remember(self.env)
        try:
            with warnings.catch_warnings():  # the backend's own belong in the log, not on the user's screen
                warnings.showwarning = lambda message, *_, **__: self.runner.write(f"warning: {message}\n")
                self._install(self.builder.get_requires_for_build("wheel"))
                return Path(self.builder.build("wheel", self.space.scratch / "dist"))
        except build.BuildBackendException as error:
            cause = error.exception if isinstance(error.exception, Failed) else None
            failure = Failed(
                f"the build backend of {self.space.job.name} failed" + ("" if cause else f": {error}"),
                f"`tt-wheels shell {self.space.job.name}` opens a shell in the failed build.",
            )
            failure.excerpt = cause.excerpt if cause else ""
            raise failure from None
