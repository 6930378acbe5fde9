"""`tt-wheels verify`, `index` and `publish`: what is done with a finished wheelhouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import Failed
from tt_wheels.host.cache import scratch_folder
from tt_wheels.host.reporter import Reporter
from tt_wheels.levels import Level
from tt_wheels.pipeline.rebuild import rebuild
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.release import github, hub
from tt_wheels.release import verify as verifying
from tt_wheels.release.notes import Notes
from tt_wheels.release.page import Release
from tt_wheels.release.place import Place
from tt_wheels.release.publish import admit
from tt_wheels.release.site import write_site
from tt_wheels.release.wheelhouse import Wheelhouse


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


def unverified(folder: Path, problems: list[str]) -> Failed:
    return Failed("\n  - ".join([f"{folder} does not verify:", *problems]), "Build or copy it again.")


def verify(folder: Path, recipes: Recipes, reporter: Reporter, *, rebuilding: bool) -> verifying.Verification:
    with Wheelhouse.opened(folder, reporter) as house:
        result = verifying.verify(house)
        for warning in verifying.known_bad_wheels(recipes, house.required_manifest()):
            reporter.warn(warning)
        problems = result.problems
        if rebuilding and not problems:
            problems = rebuild(recipes, house, reporter)
        return result.model_copy(update={"problems": problems, "warnings": reporter.warnings})


def index(folder: Path, output: Path, base_url: str | None, notes: Notes, reporter: Reporter) -> None:
    with Wheelhouse.opened(folder, reporter) as house:
        problems = verifying.file_problems(house, house.required_manifest())
        if problems:
            raise unverified(folder, problems)
        write_site(Release.of(house, notes), output, Place(base_url), reporter)


def _to_hub(release: Release, repository: str, reporter: Reporter, *, dry_run: bool) -> str:
    if dry_run:
        return f"{repository} on Hugging Face"
    with reporter.step(f"upload to {repository}"), scratch_folder() as scratch:
        return hub.to_hub(release, scratch / "site", repository, reporter)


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
