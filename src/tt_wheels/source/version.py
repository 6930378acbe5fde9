"""Find a source's version in its files or tags, if its pin states none."""

import tomllib
from pathlib import Path
from typing import Any

from packaging.metadata import parse_email
from packaging.version import InvalidVersion, Version

from tt_wheels.errors import BadInput, Failed, MissingOnHost
from tt_wheels.network import git_remote
from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceRecord
from tt_wheels.system import git
from tt_wheels.system.process import Runner


def _with_exact_version(record: SourceRecord, version: object) -> SourceRecord:
    try:
        return record.model_copy(update={"version": Version(str(version)).public, "exact": True})
    except InvalidVersion:
        return record


def with_version(job: Job, record: SourceRecord, folder: Path) -> SourceRecord:
    if record.version:
        return record
    if not job.source.version and not job.recipe.tree:  # the recipe does not say that this source's tags are versions
        return _with_exact_version(record, project_table(folder / record.subdirectory).get("version"))
    if (folder / "PKG-INFO").is_file():
        fields, _ = parse_email((folder / "PKG-INFO").read_bytes())
        return _with_exact_version(record, fields.get("version"))
    if not record.commit:
        return record
    version, exact = git.nearest_version(folder, job.source.tag)
    return record.model_copy(update={"version": version, "exact": exact})


def with_upstream_version(runner: Runner, job: Job, record: SourceRecord, repository: Path) -> tuple[SourceRecord, str]:
    """Return the record with a version from upstream's tags, and the reason if upstream could not be asked.

    A fork often lacks upstream's tags, but it has the tagged commits.
    """
    upstream = job.source.upstream or job.source.git
    if record.version or not record.commit or not (job.source.version or job.source.upstream):
        return record, ""
    if not upstream or upstream == job.origin.location:
        return record, ""
    try:
        tags = git_remote.list_tags(runner, upstream)
    except (MissingOnHost, Failed) as error:
        return record, f"upstream's tags cannot tell the version: {error}"
    version, exact = git.version_by_tags(repository, record.commit, tags, job.source.tag)
    return record.model_copy(update={"version": version, "exact": exact}), ""


def project_table(folder: Path, table: str = "project") -> dict[str, Any]:
    file = folder / "pyproject.toml"
    if not file.is_file():
        return {}
    try:
        content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return dict(content.get(table, {}))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file}: {error}", "Fix that file in the source.") from None
