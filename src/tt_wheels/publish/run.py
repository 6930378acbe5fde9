"""`tt-wheels index` and `publish`: check a finished wheelhouse, and send it to its places."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.levels import Level
from tt_wheels.publish import github, hugging_face
from tt_wheels.publish.leaks import refuse_secrets
from tt_wheels.publish.notes import Notes
from tt_wheels.publish.page import ReleasePage
from tt_wheels.publish.place import Place
from tt_wheels.publish.site import check_folder, write_site
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.lock.files import DEPENDENCIES
from tt_wheels.wheelhouse.lock.urls import exposed_logins
from tt_wheels.wheelhouse.manifest import MANIFEST
from tt_wheels.wheelhouse.verify import file_problems, reasons_to_refuse, unverified, verify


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
    private: bool = False
    """The Hugging Face repository must be private."""


def _refusal(wheelhouse: Wheelhouse, reasons: list[str]) -> Failed:
    return Failed("\n  - ".join([f"{wheelhouse.folder} is not published:", *reasons]))


def _words(recorded: str) -> list[str]:
    try:
        return shlex.split(recorded, comments=True)
    except ValueError:  # a path with a quote
        return [recorded]


def _refuse_secrets(release: ReleasePage, base_url: str | None) -> None:
    manifest = release.manifest
    # Dependencies are other people's files, as their index serves them.
    files = [release.folder / name for name in [*manifest.hashes, MANIFEST] if not name.startswith(f"{DEPENDENCIES}/")]
    typed: dict[str, object] = {MANIFEST: [wheel.recipe for wheel in manifest.wheels]}
    for file, run in release.runs.items():
        typed[file.name] = list(map(_words, run.tested.values()))
    texts = {"the page": release.render("release.html", Place(base_url), evidence_folder="")}
    refusal = f"{release.folder} is not published:"
    refuse_secrets(refusal, manifest.wheels, [*files, *release.evidence_files], texts, typed)


def index(folder: Path, output: Path, base_url: str | None, notes: Notes, reporter: Reporter) -> None:
    with Wheelhouse.opened(folder, reporter) as wheelhouse:
        problems = file_problems(wheelhouse, wheelhouse.required_manifest())
        if problems:
            raise unverified(folder, problems)
        release = ReleasePage.of(wheelhouse, notes)
        _refuse_secrets(release, base_url)
        write_site(release, output, Place(base_url), reporter)


def _check_ready(release: ReleasePage, request: PublishRequest) -> None:
    """Raise for any place that cannot take the set, before the first place gets it."""
    if request.folder:
        check_folder(release, request.folder)
    if request.hub_repository:
        hugging_face.check_ready()
    if request.github_repository:
        github.check_ready(release)


def _planned_places(request: PublishRequest) -> list[str]:
    places = []
    if request.folder:
        places.append(str(request.folder))
    if request.hub_repository:
        places.append(f"{request.hub_repository} on Hugging Face")
    if request.github_repository:
        places.append(f"{request.github_repository} {request.tag}")
    return places


def _send(release: ReleasePage, request: PublishRequest, reporter: Reporter) -> list[str]:
    places = []
    if request.folder:
        write_site(release, request.folder, Place(request.base_url), reporter)
        places.append(str(request.folder))
    if request.hub_repository:
        with reporter.step(f"upload to {request.hub_repository}"), scratch_folder() as scratch:
            site = scratch / "site"
            places.append(hugging_face.to_hub(release, site, request.hub_repository, reporter, private=request.private))
    if request.github_repository:
        with reporter.step(f"upload to {request.github_repository}") as runner:
            places.append(github.to_github(runner, release, request.github_repository, request.tag))
    return places


def publish(folder: Path, request: PublishRequest, reporter: Reporter) -> tuple[ReleasePage, list[str]]:
    """Publish the set, and return it with the places where it went."""
    with Wheelhouse.opened(folder, reporter) as wheelhouse:
        required = request.required or ["device" if wheelhouse.required_manifest().hardware else "import"]
        release = _checked_release(wheelhouse, required, request.notes, allow_private_index=request.allow_private_index)
        _check_ready(release, request)
        _refuse_secrets(release, request.base_url)
        if request.dry_run:
            return release, _planned_places(request)
        return release, _send(release, request, reporter)


def _checked_release(
    wheelhouse: Wheelhouse, required: Collection[Level], notes: Notes, *, allow_private_index: bool
) -> ReleasePage:
    """Return the release, or raise with every reason why the set must not be published."""
    verdict = verify(wheelhouse)
    release = ReleasePage.of(wheelhouse, notes)
    reasons = reasons_to_refuse(verdict, required)
    if not verdict.problems:  # a damaged wheel may not be readable
        reasons += exposed_logins(wheelhouse.wheels())
    if release.manifest.private_indexes and not allow_private_index:
        names = ", ".join(release.manifest.private_indexes)
        reasons.append(f"the lock names a private index ({names}); --allow-private-index goes on")
    if reasons:
        raise _refusal(wheelhouse, reasons)
    return release
