"""`tt-wheels index` and `publish`: what is done with a finished wheelhouse."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import Failed
from tt_wheels.levels import ADVISORY, Level
from tt_wheels.publish import github, hugging_face
from tt_wheels.publish.notes import Notes
from tt_wheels.publish.page import Release
from tt_wheels.publish.place import Place
from tt_wheels.publish.site import write_site
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import failures
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.verify import file_problems, unverified, verify


@dataclass(frozen=True)
class PublishRequest:
    folder: Path | None
    hub_repository: str | None
    github_repository: str | None
    tag: str
    required: Sequence[Level]
    """If empty, the level that the set's hardware asks for."""
    allow_private_index: bool
    dry_run: bool
    base_url: str | None
    """Where `folder` will be served."""
    notes: Notes


def index(folder: Path, output: Path, base_url: str | None, notes: Notes, reporter: Reporter) -> None:
    with Wheelhouse.opened(folder, reporter) as house:
        problems = file_problems(house, house.required_manifest())
        if problems:
            raise unverified(folder, problems)
        write_site(Release.of(house, notes), output, Place(base_url), reporter)


def _to_hub(release: Release, repository: str, reporter: Reporter, *, dry_run: bool) -> str:
    if dry_run:
        return f"{repository} on Hugging Face"
    with reporter.step(f"upload to {repository}"), scratch_folder() as scratch:
        return hugging_face.to_hub(release, scratch / "site", repository, reporter)


def _to_github(release: Release, repository: str, tag: str, reporter: Reporter, *, dry_run: bool) -> str:
    if dry_run:
        github.github_assets(release)  # it raises for a set that GitHub cannot hold
        return f"{repository} {tag}"
    with reporter.step(f"upload to {repository}") as runner:
        return github.to_github(runner, release, repository, tag)


def publish(folder: Path, request: PublishRequest, reporter: Reporter) -> tuple[Release, list[str]]:
    """The release, and the places where it went."""
    places = []
    with Wheelhouse.opened(folder, reporter) as house:
        required = request.required or [hardware.load(house.required_manifest().hardware).level_to_publish]
        release = admit(house, required, request.notes, allow_private_index=request.allow_private_index)
        if request.folder:
            if not request.dry_run:
                write_site(release, request.folder, Place(request.base_url), reporter)
            places.append(str(request.folder))
        if request.hub_repository:
            places.append(_to_hub(release, request.hub_repository, reporter, dry_run=request.dry_run))
        if request.github_repository:
            places.append(
                _to_github(release, request.github_repository, request.tag, reporter, dry_run=request.dry_run)
            )
    return release, places


def admit(house: Wheelhouse, required: Collection[Level], notes: Notes, *, allow_private_index: bool) -> Release:
    """Refuse a set that is not fit to ship, with every reason at once."""
    verdict = verify(house)
    release = Release.of(house, notes)
    reasons = list(verdict.problems)
    for name in verdict.missing:
        reasons.append(f"the set is incomplete: it is missing {name}")
    if not verdict.complete and not verdict.missing:
        reasons.append("the set is incomplete")
    if release.manifest.private_indexes and not allow_private_index:
        names = ", ".join(release.manifest.private_indexes)
        reasons.append(f"the lock names a private index ({names}); --allow-private-index goes on")
    for result in verdict.levels:
        if result.level not in required:
            continue
        if result.status == "not run":
            reasons.append(
                f"{result.level} is required, and was not run on these wheels ({result.reason}); "
                "run `tt-wheels smoke` where it can be, or lower --require"
            )
        elif result.status == "failed" and result.level in ADVISORY:
            reasons.append(
                f"{result.level} is required, and failed: {result.reason}\n    {failures.how_to_clear([result])}"
            )
    if reasons:
        raise Failed("\n  - ".join([f"{house.folder} is not published:", *reasons]))
    return release
