"""Write a wheelhouse as a site: a PEP 503 index with PEP 658 metadata, and one page about the release."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.publish.page import ReleasePage
from tt_wheels.publish.place import REMOTE_LOCK, Place
from tt_wheels.system.files import sha256_of, write_whole
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.reader import read_metadata
from tt_wheels.wheelhouse import evidence
from tt_wheels.wheelhouse.folder import Wheelhouse


def _index_files(release: ReleasePage, place: Place) -> Iterator[tuple[str, bytes]]:
    projects = {}
    for file, sha256 in sorted(release.manifest.hashes.items()):
        if file.endswith(".whl"):
            metadata = read_metadata(release.folder / file)
            yield f"{file}.metadata", metadata
            projects[canonicalize_name(Path(file).name.partition("-")[0])] = {
                "file": file,
                "sha256": sha256,
                "metadata": hashlib.sha256(metadata).hexdigest(),
                "python": parse_email(metadata)[0].get("requires_python"),
            }
    yield "simple/index.html", release.render("simple.html", place, projects=projects, wheel=None).encode()
    for name, wheel in projects.items():
        yield f"simple/{name}/index.html", release.render("simple.html", place, projects={}, wheel=wheel).encode()
    yield "index.html", release.render("release.html", place, evidence_folder=f"{evidence.FOLDER}/").encode()
    if place.url:
        yield REMOTE_LOCK, place.remote_lock(release.folder).encode()


def check_folder(release: ReleasePage, folder: Path) -> None:
    if folder.resolve() == release.folder:
        raise BadInput(f"{folder} is the wheelhouse itself", "Name another folder.")


def write_site(release: ReleasePage, folder: Path, place: Place, reporter: Reporter) -> None:
    """Write the site. It is itself a wheelhouse, so it is replaced whole, and `verify` checks it."""
    check_folder(release, folder)
    manifest = release.manifest
    files = dict(manifest.files)
    files.pop(REMOTE_LOCK, None)  # a site that is published again may move
    with Wheelhouse.opened(folder, reporter, create=True) as site, site.staging() as staging:
        sources = {name: release.folder / name for name in [*manifest.wheel_hashes, *files]}
        for file in release.evidence_files:
            sources[f"{evidence.FOLDER}/{file.name}"] = file
        for name, file in sources.items():
            (staging / name).parent.mkdir(exist_ok=True, parents=True)
            shutil.copyfile(file, staging / name)
        for name, content in _index_files(release, place):
            write_whole(staging / name, content)
            files[name] = sha256_of(staging / name)
        site.commit(staging, manifest.model_copy(update={"files": files}))
