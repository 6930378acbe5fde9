"""Ship a set. Each way can be run again after a failure, and ends in the same state."""

import posixpath
import tempfile
from collections.abc import Collection
from pathlib import Path

from tt_wheels.errors import BadInput, Failed, HostLacks
from tt_wheels.host.files import files_under
from tt_wheels.host.process import Process, Runner
from tt_wheels.host.redact import redact
from tt_wheels.levels import ADVISORY, Level
from tt_wheels.release.manifest import MANIFEST, SUMS, Manifest
from tt_wheels.release.site import Release
from tt_wheels.release.verify import verify
from tt_wheels.release.wheelhouse import Wheelhouse

HUB_FOLDER = "wheels"


def admit(house: Wheelhouse, required: Collection[Level], *, allow_private_index: bool) -> Release:
    """Refuse a set that is not fit to ship, with every reason at once."""
    verdict, release = verify(house), Release.of(house)
    reasons = [*verdict.problems, *(f"the set is incomplete: it lacks {name}" for name in verdict.missing)]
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


def to_hub(release: Release, site: Path, repository: str) -> str:
    """One commit, which leaves alone all that an earlier publish did not write, the model's own card included."""
    try:
        import huggingface_hub as hub
    except ImportError:
        raise HostLacks("huggingface_hub is not installed", "Run `pip install huggingface-hub`.") from None
    card = release.render("card.md").encode()
    uploads: dict[str, Path | bytes] = {
        f"{HUB_FOLDER}/{name}": site / name for name in files_under(site) if name[0] != "."
    }
    uploads[f"{HUB_FOLDER}/README.md"] = card
    api = hub.HfApi()
    try:
        api.create_repo(repository, exist_ok=True)
        present = set(api.list_repo_files(repository))
        if "README.md" not in present:
            uploads["README.md"] = f"---\ntags:\n- wheels\n---\n\nThe files are in `{HUB_FOLDER}/`.\n\n".encode() + card
        ours: set[str] = set()
        if f"{HUB_FOLDER}/{MANIFEST}" in present:
            earlier = Path(api.hf_hub_download(repository, f"{HUB_FOLDER}/{MANIFEST}", cache_dir=site / ".earlier"))
            ours = {f"{HUB_FOLDER}/{name}" for name in Manifest.model_validate_json(earlier.read_bytes()).hashes}
        wheels = {name for name in present if posixpath.dirname(name) == HUB_FOLDER and name.endswith(".whl")}
        if foreign := sorted(wheels - ours - set(uploads)):
            raise BadInput(
                f"{repository} holds wheels that tt-wheels did not publish: {', '.join(foreign)}",
                "Delete them there: with two of a kind, tools pick one in silence.",
            )
        operations: list[hub.CommitOperation] = [hub.CommitOperationAdd(n, content) for n, content in uploads.items()]
        operations += [hub.CommitOperationDelete(name) for name in sorted((ours & present) - set(uploads))]
        message = f"Publish {release.manifest.wheels[-1].name} {release.manifest.wheels[-1].version}"
        return str(api.create_commit(repository, operations, commit_message=message).commit_url)
    except BadInput:
        raise
    except Exception as error:  # the client raises its own, its HTTP library's and Xet's
        raise Failed(
            redact(f"publishing to {repository} failed: {error}"), "Check `hf auth whoami`, and run it again."
        ) from None


def github_assets(release: Release) -> list[Path]:
    if any("/" in name for name in release.manifest.files if name.endswith(".whl")):
        raise BadInput(
            "a GitHub release has no folders, so it cannot hold dependencies/", "Build without --with-dependencies."
        )
    names = [name for name in release.manifest.hashes if "/" not in name]
    return [*(release.folder / name for name in [*names, MANIFEST]), *release.evidence_files]


def to_github(runner: Runner, release: Release, repository: str, tag: str) -> str:
    """The release is a draft until it is whole. SHA256SUMS goes up last, and marks it as whole."""

    def gh(verb: str, *arguments: str | Path, check: bool = True) -> Process:
        process = runner.run(["gh", "release", verb, f"--repo={repository}", *arguments], check=False)
        if check and not process.ok:
            raise process.failure("Check `gh auth status` and that the tag is pushed, and run it again.")
        return process

    assets, sums = github_assets(release), release.folder / SUMS
    state = gh("view", "--json=isDraft,assets", "--jq=.isDraft, .assets[].name", "--", tag, check=False)
    if not state.ok and "release not found" not in state.output:
        raise state.failure("Check `gh auth status`.")
    is_draft, *present = state.stdout.splitlines() or ["true"]
    if is_draft == "false" and SUMS in present:
        if gh("download", f"--pattern={SUMS}", "--output=-", "--", tag).stdout == sums.read_text():
            return f"{repository} {tag}, which already had these files"
        raise Failed(f"{repository} has already released other files as {tag}", "Publish under a new tag.")
    with tempfile.TemporaryDirectory() as scratch:
        notes, page = Path(scratch, "notes.md"), Path(scratch, "release.html")
        notes.write_text(release.render("card.md"))
        page.write_text(release.render("release.html"))
        if not state.ok:
            gh("create", "--draft", "--verify-tag", f"--title={tag}", f"--notes-file={notes}", "--", tag)
        if stale := sorted({name for name in present if name.endswith(".whl")} - {file.name for file in assets}):
            raise BadInput(
                f"{repository} {tag} holds other wheels: {', '.join(stale)}",
                "Remove them with `gh release delete-asset`.",
            )
        gh("upload", "--clobber", "--", tag, *assets, page)
    gh("upload", "--clobber", "--", tag, sums)
    gh("edit", "--draft=false", "--", tag)
    return f"{repository} {tag}"
