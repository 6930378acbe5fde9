"""Package a checkout that the user has compiled, without changing it."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.builders.base import Builder, Problem
from tt_wheels.builders.cmake.builder import compile_table
from tt_wheels.builders.pep517 import BackendRequest, Pep517Builder, needless_headers, packaging_request, recorded_tools
from tt_wheels.builders.workspace import BuildOptions, Workspace
from tt_wheels.elf.reader import python_minor
from tt_wheels.errors import BadInput
from tt_wheels.patching import COMPILED
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, SourceRecord
from tt_wheels.source import LocatedSource, SourceChanged
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import hashes_under, sha256_of
from tt_wheels.system.globs import matches_any
from tt_wheels.system.reporter import Reporter

_CONFIGURED_PYTHON = re.compile(r"(?im)^_?Python3?_INCLUDE_DIRS?:.*python(3\.\d+)")


def _python_of(extension: Path) -> str | None:
    minor = python_minor(extension, extension.name)
    if minor:
        return minor
    cmake_cache = extension.parent.parent / "CMakeCache.txt"
    if not cmake_cache.exists():
        return None
    configured = _CONFIGURED_PYTHON.search(cmake_cache.read_text(errors="replace"))
    return configured[1] if configured else None


def _compiled_for(workspace: Workspace) -> list[str]:
    """Return the Python versions of the compiled extensions. Packaging would give them its own tag, unchecked."""
    pattern = compile_table(workspace).extension
    if not pattern:
        return []
    return sorted(set(filter(None, map(_python_of, workspace.compiled.glob(pattern)))))


def _compiled_files(workspace: Workspace) -> list[object]:
    hashes: list[object] = []
    for pattern in compile_table(workspace).outputs:
        for path in sorted(workspace.compiled.glob(pattern)):
            if path.is_file():
                hashes.append(sha256_of(path))
            else:
                hashes.append(hashes_under(path))
    return hashes


@dataclass(frozen=True)
class PrebuiltRequest:
    packaging: BackendRequest
    compiled_files: list[object]
    compiled_for: list[str]


class PrebuiltBuilder(Builder[PrebuiltRequest]):
    label = "prebuilt"
    links_to_its_tree = False
    installs_build_requirements = True

    def takes(self, job: Job, asked: str | None) -> bool:
        return asked == self.label and bool(job.recipe.compile)

    def adopt(self, job: Job) -> Job:
        if job.origin.kind != "path":
            source = job.recipe.source or job.name
            raise BadInput("--prebuilt needs a compiled checkout", f"Add --source {source}=PATH.")
        return job

    def workspace(self, job: Job, folder: Path, options: BuildOptions) -> Workspace:
        return replace(super().workspace(job, folder, options), compiled=Path(job.origin.location))

    def request(self, workspace: Workspace, located: LocatedSource, facts: SourceFacts) -> PrebuiltRequest:
        packaging = packaging_request(workspace, facts, compile_table(workspace).package_env)
        return PrebuiltRequest(packaging, _compiled_files(workspace), _compiled_for(workspace))

    def recorded_tools(self, request: PrebuiltRequest) -> dict[str, str]:
        return recorded_tools(request.packaging)

    def check_host(self, workspace: Workspace) -> list[Problem]:
        settings = compile_table(workspace)
        checkout = workspace.compiled
        wanted = workspace.job.target.python
        problems = []
        for pattern in settings.outputs:
            if not any(checkout.glob(pattern)):
                fix = f"run `{shlex.join(settings.command)}` there, or leave out --prebuilt"
                problems.append(Problem(f"{checkout} has no {pattern}, so it is not compiled", fix, of_host=False))
        for minor in _compiled_for(workspace):
            if minor != wanted:
                fix = f"pass --python {minor}, or compile it again with Python {wanted} first on PATH"
                problems.append(
                    Problem(f"{checkout} was compiled for Python {minor}, not {wanted}", fix, of_host=False)
                )
        return problems

    def check_tree(self, workspace: Workspace, facts: SourceFacts | None) -> list[Problem]:
        if not facts:
            return []
        fix = "apply it with `tt-wheels patch` and compile the checkout again, or leave out --prebuilt"
        problems = []
        for result in facts.patches:
            for name in result.changes:
                if matches_any(name, COMPILED):
                    cause = f"{result.name} changes {name}, which would need a recompile"
                    problems.append(Problem(cause, fix, of_host=False))
        return problems

    def build(self, reporter: Reporter, request: PrebuiltRequest, out: Path) -> RawWheel:
        return Pep517Builder().build(reporter, request.packaging, out)

    def warnings_after_build(self, workspace: Workspace, facts: SourceFacts, raw: RawWheel) -> list[str]:
        warnings = needless_headers(workspace.job, facts, raw)
        if not _compiled_for(workspace):
            python = workspace.job.target.python
            warnings.append(f"nothing tells which Python {workspace.compiled} was compiled for: it must be {python}")
        return warnings

    def confirm_source(self, cache: StepCache, workspace: Workspace, located: LocatedSource) -> None:
        """Check that the checkout has not changed, since packaging reads it in place."""
        if self.locate(cache, workspace.job, workspace.options.outputs).record != located.record:
            raise SourceChanged(workspace.compiled)

    def described(self, source: SourceRecord) -> str:
        return "packaged from a compiled checkout"
