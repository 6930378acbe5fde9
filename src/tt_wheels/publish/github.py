"""Publish as a GitHub release, through `gh`. A file of a public release is never replaced."""

import contextlib
import filecmp
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from packaging.version import InvalidVersion, Version

from tt_wheels.errors import BadInput, Failed, MissingOnHost
from tt_wheels.publish.page import ReleasePage
from tt_wheels.publish.place import Place
from tt_wheels.records import Diagnosis
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.process import Process, Runner
from tt_wheels.system.tools import version_line
from tt_wheels.wheelhouse.manifest import MANIFEST, SUMS

_OLDEST_GH = Version("2.23")  # the oldest release that is known to have every flag that we pass
_GET_GH = "install a current one from https://cli.github.com"


def diagnose_gh() -> Diagnosis:
    if not shutil.which("gh"):
        return Diagnosis(purpose="publish", name="gh", found="gh is not installed", mend=_GET_GH)
    printed = version_line("gh")
    version = re.search(r"version (\d+\.\d+)", printed)
    if version and Version(version[1]) < _OLDEST_GH:
        found = f"gh {version[1]} is older than {_OLDEST_GH}"
        return Diagnosis(purpose="publish", name="gh", found=found, mend=_GET_GH)
    return Diagnosis(purpose="publish", name="gh", found=printed)


def check_ready(release: ReleasePage) -> None:
    """Raise if this set cannot go to GitHub from this host. Nothing is sent."""
    github_assets(release)
    gh = diagnose_gh()
    if gh.mend:
        raise MissingOnHost(gh.found, f"--github needs gh {_OLDEST_GH} or later: {gh.mend}.")


def is_prerelease(tag: str) -> bool:
    """Tell whether the tag ends in the version of a prerelease, as `v1.0rc1` and `wheels-2.0.0-beta.1` do."""
    for start in re.finditer(r"(?<![\d.])\d", tag):
        with contextlib.suppress(InvalidVersion):
            return Version(tag[start.start() :]).is_prerelease
    return False


@dataclass(frozen=True)
class _State:
    is_draft: bool
    asset_names: list[str]


@dataclass(frozen=True)
class _Remote:
    """One release on GitHub."""

    runner: Runner
    repository: str
    tag: str

    def __str__(self) -> str:
        return f"{self.repository} {self.tag}"

    def _try(self, verb: str, options: list[str], files: list[Path]) -> Process:
        command = ["gh", "release", verb, f"--repo={self.repository}", *options, "--", self.tag]
        if not files:
            return self.runner.run(command, check=False)
        # gh reads # in a path as the start of a label, and [ as a glob. So it is shown no folder's name.
        with scratch_folder() as links:
            for file in files:
                (links / file.name).symlink_to(file)
            return self.runner.run([*command, *(f"./{file.name}" for file in files)], cwd=links, check=False)

    def run(self, verb: str, *options: str, files: list[Path] | None = None) -> None:
        process = self._try(verb, list(options), files or [])
        if not process.ok:
            raise process.failure("Check `gh auth status` and that the tag is pushed, and run it again.")

    def state(self) -> _State | None:
        process = self._try("view", ["--json=isDraft,assets", "--jq=.isDraft, .assets[].name"], [])
        if process.ok:
            is_draft, *names = process.stdout.splitlines()
            return _State(is_draft == "true", names)
        if "release not found" in process.output:
            return None
        raise process.failure("Check `gh auth status`.")

    def has_same(self, file: Path) -> bool:
        with scratch_folder() as scratch:
            theirs = scratch / "asset"
            self.run("download", f"--pattern={file.name}", f"--output={theirs}")
            return filecmp.cmp(file, theirs, shallow=False)


def github_assets(release: ReleasePage) -> list[Path]:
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


def _add_to_public_release(remote: _Remote, present: list[str], assets: list[Path], sums: Path) -> str:
    """Upload only the files that a public release lacks. It may have been made by hand."""
    has_all_wheels = all(file.name in present for file in assets if file.suffix == ".whl")
    if SUMS in present and has_all_wheels and remote.has_same(sums):
        return f"{remote}, which already had these files"
    for file in [sums, *assets]:
        if file.name in present and not remote.has_same(file):
            raise Failed(
                f"{remote.repository} has already released other files as {remote.tag}: its {file.name} differs",
                "Publish under a new tag.",
            )
    _refuse_other_wheels(str(remote), present, assets)
    for group in (assets, [sums]):
        missing = [file for file in group if file.name not in present]
        if missing:
            remote.run("upload", files=missing)
    return str(remote)


def _place(repository: str, tag: str) -> Place:
    """Return the release's place. Its install uses gh, the only way to download from a private repository."""
    address = repository
    if repository.count("/") == 1:
        address = f"{os.environ.get('GH_HOST') or 'github.com'}/{repository}"
    download = shlex.join(["gh", "release", "download", f"--repo={repository}", "--dir=wheels", "--", tag])
    commands = (download, "cd wheels", f"sha256sum --check --ignore-missing {SUMS}")
    return Place(f"https://{quote(address)}/releases/download/{quote(tag)}", has_index=False, download=commands)


def to_github(runner: Runner, release: ReleasePage, repository: str, tag: str) -> str:
    """Publish, and return the release's name. It stays a draft until SHA256SUMS, the last file, is uploaded."""
    remote = _Remote(runner, repository, tag)
    place = _place(repository, tag)
    sums = release.folder / SUMS
    with scratch_folder() as scratch:
        page = scratch / "release.html"
        page.write_text(release.render("release.html", place, evidence_folder=""), encoding="utf-8")
        assets = [*github_assets(release), page]
        state = remote.state()
        if state and not state.is_draft:
            return _add_to_public_release(remote, state.asset_names, assets, sums)
        if state:
            _refuse_other_wheels(str(remote), state.asset_names, assets)
        else:
            notes = scratch / "notes.md"
            notes.write_text(release.render("release.md", place), encoding="utf-8")
            options = ["--draft", "--verify-tag", f"--title={tag}", f"--notes-file={notes}"]
            if is_prerelease(tag):
                options.append("--prerelease")
            remote.run("create", *options)
        remote.run("upload", "--clobber", files=assets)
    remote.run("upload", "--clobber", files=[sums])
    remote.run("edit", "--draft=false")
    return str(remote)
