"""The cached step that takes the place of repair for an official wheel.

It drops duplicates, and adds the run-time sources that the wheel forgot, from the tag of the very same release.
For an overlay, it first lays the tree's files over the wheel, and takes the forgotten sources from that tree.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.audit import audit
from tt_wheels.build.steps.repairing import restore_from_tree, shrink_wheel, tool_versions
from tt_wheels.builders.base import LaidOver
from tt_wheels.errors import Error, Failed
from tt_wheels.network import git_remote
from tt_wheels.recipe.job import Job, ReleaseTag
from tt_wheels.recipe.model import NamedSources, Recipe
from tt_wheels.records import Overlaid, RawWheel, RepairedWheel, RestoredFile
from tt_wheels.repair import restore
from tt_wheels.source import clone
from tt_wheels.system.cache.keys import code_digest
from tt_wheels.system.cache.store import Entry, StepCache
from tt_wheels.system.files import link_or_copy
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.reader import open_wheel


@dataclass(frozen=True)
class OfficialRequest:
    name: str
    build: object
    """The request of the downloaded wheel."""
    recipe: Recipe
    """Only its `repair` and `audit` tables."""
    slim: bool
    release_tag: ReleaseTag | None
    laid_over: LaidOver | None
    tools: dict[str, str]
    code: str

    @property
    def reads_the_source(self) -> bool:
        return bool(self.laid_over)

    def changed_outside(self, repaired: RepairedWheel) -> list[str]:
        """Return a reason to check the wheel again, if its release's tag could not be read and now can."""
        if repaired.why_not_restored and self.release_tag:
            with contextlib.suppress(Error):
                _commit_of(Runner(), self.release_tag)
                return [f"the tag {self.release_tag.name} can now be reached"]
        return []


def request_for(job: Job, build: object, laid_over: LaidOver | None) -> OfficialRequest:
    recipe = Recipe(repair=job.recipe.repair, audit=job.recipe.audit)
    tag = None if laid_over else job.release_tag
    return OfficialRequest(job.name, build, recipe, job.slim, tag, laid_over, tool_versions(), code_digest())


def _lay_over(wheel: Wheel, laid_over: LaidOver) -> Overlaid:
    origins = {member: name for name, member in laid_over.members.items()}
    files = restore.put_files(wheel, origins, restore.folder_reader(laid_over.folders.tree))
    return laid_over.release.model_copy(update={"files": files})


def _commit_of(runner: Runner, tag: ReleaseTag) -> str:
    ref = f"refs/tags/{tag.name}"
    commit = git_remote.list_refs(runner, tag.url, ref, f"{ref}^{{}}").get(ref)
    if not commit:
        raise Failed(f"{redact(tag.url)} has no tag {tag.name}")
    if tag.commit and not commit.startswith(tag.commit):
        raise Failed(f"the tag {tag.name} of {redact(tag.url)} is {commit}, and the release is {tag.commit}")
    return commit


def _restore_sources(
    runner: Runner, cache: StepCache, wheel: Wheel, rules: NamedSources, tag: ReleaseTag
) -> tuple[list[RestoredFile], str | None]:
    """Return the files that were added, and the commit that they are from."""
    named = restore.named_sources(wheel, rules)
    if not restore.has_gaps(wheel, rules, named):
        return [], None
    commit = _commit_of(runner, tag)
    with clone.commit_files(runner, cache, tag.url, commit) as files:
        restored = restore.restore_sources(wheel, rules, named, files.names(), files.read)
    return restored, commit if restored else None


def check_wheel(cache: StepCache, request: OfficialRequest, raw: Entry[RawWheel], out: Path) -> RepairedWheel:
    file = raw.folder / raw.record.file
    rules = request.recipe.audit.named_sources
    with cache.reporter.step(f"{request.name}: check the official wheel") as runner, open_wheel(file) as wheel:
        untouched = dict(wheel.members)
        restored: list[RestoredFile] = []
        commit = None
        why_not_restored = ""
        overlay = None
        if request.laid_over:
            overlay = _lay_over(wheel, request.laid_over)
            restored = restore_from_tree(wheel, rules, request.laid_over.folders)
        elif rules and request.release_tag:
            try:
                restored, commit = _restore_sources(runner, cache, wheel, rules, request.release_tag)
            except Error as error:
                why_not_restored = str(error)
                wheel.members = dict(untouched)

        dropped = shrink_wheel(wheel, request.recipe.repair, slim=request.slim)
        if not dropped and not restored and not overlay:
            link_or_copy(file, out / file.name)
            return RepairedWheel(file=file.name, raw=raw.record, changed=False, why_not_restored=why_not_restored)

        saved = wheel.save(out)
        wheel.members = untouched
        came_with = [(finding.code, finding.subject) for finding in audit(file, wheel, request.recipe).findings]
    return RepairedWheel(
        file=saved.name,
        raw=raw.record,
        dropped=dropped,
        came_with=came_with,
        restored=restored,
        restored_from=commit,
        overlay=overlay,
        why_not_restored=why_not_restored,
    )
