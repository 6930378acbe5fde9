"""Ship a set. Each way can be run again after a failure, and ends in the same state."""

from __future__ import annotations

import posixpath
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from tt_wheels.errors import BadInput, Failed, MissingOnHost
from tt_wheels.host.files import files_under
from tt_wheels.host.process import Process, Runner
from tt_wheels.host.redact import redact
from tt_wheels.levels import ADVISORY, Level
from tt_wheels.release.manifest import MANIFEST, SUMS, Manifest
from tt_wheels.release.site import Release
from tt_wheels.release.verify import verify
from tt_wheels.release.wheelhouse import Wheelhouse

if TYPE_CHECKING:
    from huggingface_hub import CommitOperation, HfApi

HUB_FOLDER = "wheels"


def admit(house: Wheelhouse, required: Collection[Level], *, allow_private_index: bool) -> Release:
    """Refuse a set that is not fit to ship, with every reason at once."""
    verdict = verify(house)
    release = Release.of(house)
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
            reasons.append(f"{result.level} is required, and failed: {result.reason}")
    if reasons:
        raise Failed("\n  - ".join([f"{house.folder} is not published:", *reasons]))
    return release


def _hub_uploads(release: Release, site: Path, present: set[str]) -> dict[str, Path | bytes]:
    uploads: dict[str, Path | bytes] = {}
    for name in files_under(site):
        if not name.startswith("."):
            uploads[f"{HUB_FOLDER}/{name}"] = site / name
    page = release.render("release.md")
    uploads[f"{HUB_FOLDER}/README.md"] = page.encode()
    if "README.md" not in present:
        head = f"---\ntags:\n- wheels\n---\n\nThe files are in `{HUB_FOLDER}/`.\n\n"
        uploads["README.md"] = (head + page).encode()
    return uploads


def _published_earlier(api: HfApi, repository: str, present: set[str], cache: Path) -> set[str]:
    """The files in the repository that its manifest lists."""
    manifest_name = f"{HUB_FOLDER}/{MANIFEST}"
    if manifest_name not in present:
        return set()
    file = Path(api.hf_hub_download(repository, manifest_name, cache_dir=cache))
    manifest = Manifest.model_validate_json(file.read_bytes())
    return present & {f"{HUB_FOLDER}/{name}" for name in manifest.hashes}


def _hub_operations(api: HfApi, release: Release, site: Path, repository: str) -> list[CommitOperation]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    present = set(api.list_repo_files(repository))
    uploads = _hub_uploads(release, site, present)
    ours = _published_earlier(api, repository, present, site / ".earlier")
    operations: list[CommitOperation] = []
    for name, content in uploads.items():
        operations.append(CommitOperationAdd(name, content))
    foreign = []
    for name in sorted(present - uploads.keys()):
        if name in ours:
            operations.append(CommitOperationDelete(name))
        elif posixpath.dirname(name) == HUB_FOLDER and name.endswith(".whl"):
            foreign.append(name)
    if foreign:
        raise BadInput(
            f"{repository} holds wheels that tt-wheels did not publish: {', '.join(foreign)}",
            "Delete them there: with two of a kind, tools pick one in silence.",
        )
    return operations


def to_hub(release: Release, site: Path, repository: str) -> str:
    """One commit, which leaves alone all that we did not write, the model's own README included."""
    try:
        import huggingface_hub
    except ImportError:
        raise MissingOnHost("huggingface_hub is not installed", "Run `pip install huggingface-hub`.") from None
    api = huggingface_hub.HfApi()
    stack = release.manifest.wheels[-1]
    message = f"Publish {stack.name} {stack.version}"
    try:
        api.create_repo(repository, exist_ok=True)
        operations = _hub_operations(api, release, site, repository)
        return str(api.create_commit(repository, operations, commit_message=message).commit_url)
    except BadInput:
        raise
    except Exception as error:  # the client raises its own, its HTTP library's and Xet's
        raise Failed(
            redact(f"publishing to {repository} failed: {error}"),
            "Check `hf auth whoami`, and run it again.",
        ) from None


def github_assets(release: Release) -> list[Path]:
    assets = []
    for name in release.manifest.hashes:
        if "/" not in name:
            assets.append(release.folder / name)
        elif name.endswith(".whl"):
            raise BadInput(
                "a GitHub release has no folders, so it cannot hold dependencies/",
                "Build without --with-dependencies.",
            )
    return [*assets, release.folder / MANIFEST, *release.evidence_files]


def _refuse_other_wheels(place: str, present: list[str], assets: list[Path]) -> None:
    ours = {file.name for file in assets}
    others = sorted(name for name in present if name.endswith(".whl") and name not in ours)
    if others:
        raise BadInput(
            f"{place} holds other wheels: {', '.join(others)}",
            "Remove them with `gh release delete-asset`.",
        )


def to_github(runner: Runner, release: Release, repository: str, tag: str) -> str:
    """The release is a draft until it is whole. SHA256SUMS goes up last, and marks it as whole."""

    def gh(verb: str, *arguments: str | Path, check: bool = True) -> Process:
        process = runner.run(["gh", "release", verb, f"--repo={repository}", *arguments], check=False)
        if check and not process.ok:
            advice = "Check `gh auth status` and that the tag is pushed, and run it again."
            raise process.failure(advice)
        return process

    assets = github_assets(release)
    sums = release.folder / SUMS
    query = ["--json=isDraft,assets", "--jq=.isDraft, .assets[].name"]
    state = gh("view", *query, "--", tag, check=False)
    if not state.ok and "release not found" not in state.output:
        raise state.failure("Check `gh auth status`.")
    is_draft, *present = state.stdout.splitlines() or ["true"]
    if is_draft == "false" and SUMS in present:
        released_sums = gh("download", f"--pattern={SUMS}", "--output=-", "--", tag).stdout
        if released_sums == sums.read_text():
            return f"{repository} {tag}, which already had these files"
        raise Failed(f"{repository} has already released other files as {tag}", "Publish under a new tag.")
    _refuse_other_wheels(f"{repository} {tag}", present, assets)
    with tempfile.TemporaryDirectory() as scratch:
        notes = Path(scratch, "notes.md")
        page = Path(scratch, "release.html")
        notes.write_text(release.render("release.md"))
        page.write_text(release.render("release.html"))
        if not state.ok:
            options = ["--draft", "--verify-tag", f"--title={tag}", f"--notes-file={notes}"]
            gh("create", *options, "--", tag)
        gh("upload", "--clobber", "--", tag, *assets, page)
    gh("upload", "--clobber", "--", tag, sums)
    gh("edit", "--draft=false", "--", tag)
    return f"{repository} {tag}"
