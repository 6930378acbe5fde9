"""A wheelhouse as something to serve: a PEP 503 index with PEP 658 metadata, and one page about the release."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from tt_wheels import hardware
from tt_wheels.errors import BadInput
from tt_wheels.host.files import sha256_of, write_whole
from tt_wheels.host.reporter import Reporter
from tt_wheels.records import Evidence, LevelResult, levels_to_show
from tt_wheels.release import evidence
from tt_wheels.release.manifest import Manifest
from tt_wheels.release.wheelhouse import Wheelhouse
from tt_wheels.sizes import readable_size
from tt_wheels.wheel.reader import read_metadata


def _as_markdown_text(text: str) -> str:
    """As a character reference, no mark can start a link, a tag or a table cell."""
    return re.sub(r"[^\w .,+/-]", lambda mark: f"&#{ord(mark[0])};", text)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters["text"] = _as_markdown_text
_templates.filters["mb"] = readable_size


@dataclass(frozen=True)
class Release:
    folder: Path
    manifest: Manifest
    runs: dict[Path, Evidence]
    caveat: str | None
    """What whoever takes the wheels must be told first."""

    @classmethod
    def of(cls, house: Wheelhouse) -> "Release":
        manifest = house.required_manifest()
        runs = evidence.current(house.folder, manifest)
        caveat = hardware.load(manifest.hardware).caveat(evidence.summary(runs))
        return cls(house.folder, manifest, runs, caveat)

    @property
    def levels(self) -> list[LevelResult]:
        return levels_to_show(evidence.summary(self.runs))

    @property
    def evidence_files(self) -> list[Path]:
        files = []
        for run in self.runs:
            files += [run, run.with_suffix(".xml")]
        return [file for file in files if file.exists()]

    def render(self, template: str, **extra: object) -> str:
        return _templates.get_template(template).render(release=self, manifest=self.manifest, **extra)


def _index_files(release: Release) -> Iterator[tuple[str, bytes]]:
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
    yield "simple/index.html", release.render("simple.html", projects=projects, wheel=None).encode()
    for name, wheel in projects.items():
        yield f"simple/{name}/index.html", release.render("simple.html", projects={}, wheel=wheel).encode()
    yield "index.html", release.render("release.html").encode()


def write_site(release: Release, folder: Path, reporter: Reporter) -> None:
    """The site is itself a wheelhouse, so it is replaced whole, and `verify` checks it."""
    if folder.resolve() == release.folder:
        raise BadInput(f"{folder} is the wheelhouse itself", "Name another folder.")
    manifest = release.manifest
    with Wheelhouse.opened(folder, reporter, create=True) as site, site.staging() as staging:
        sources = {name: release.folder / name for name in manifest.hashes}
        for file in release.evidence_files:
            sources[f"{evidence.FOLDER}/{file.name}"] = file
        for name, file in sources.items():
            (staging / name).parent.mkdir(exist_ok=True, parents=True)
            shutil.copyfile(file, staging / name)
        files = dict(manifest.files)
        for name, content in _index_files(release):
            write_whole(staging / name, content)
            files[name] = sha256_of(staging / name)
        site.commit(staging, manifest.model_copy(update={"files": files}))
