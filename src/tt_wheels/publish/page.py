"""The page about a release, in HTML or in Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tt_wheels import hardware
from tt_wheels.hardware import NextSteps
from tt_wheels.levels import LEVELS
from tt_wheels.network import pylock
from tt_wheels.publish.notes import Notes
from tt_wheels.publish.place import Instruction, Place
from tt_wheels.records import Evidence, LevelResult, SourceRecord, levels_to_show
from tt_wheels.system.files import readable_size
from tt_wheels.wheelhouse import evidence, verdict
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.lock.files import PYLOCK, REQUIREMENTS, read_lock
from tt_wheels.wheelhouse.manifest import MANIFEST, SUMS, Manifest
from tt_wheels.wheelhouse.next_steps import next_steps
from tt_wheels.wheelhouse.own_patches import PATCHES
from tt_wheels.wheelhouse.set_sbom import SBOM

# Not a part of a URL or of a relative path, nor a device or an API's route.
_LOCAL_FOLDERS = re.compile(r"(?:file://|(?<![\w/.+}…-]))/(?!/|dev/|sys/|v1/)(?:[^\s/:,;'\"]+(?: [^\s/:,;'\"]+)?/)+")
_URL_OR_SCP_ADDRESS = re.compile(r"(?!file:)[^/]+:")


def _as_markdown_text(text: str) -> str:
    """Escape punctuation, so that the text cannot start a link, a tag or a table cell."""
    return re.sub(r"[^\w .,+/-]", lambda mark: f"&#{ord(mark[0])};", text)


def _as_markdown_with_links(text: str) -> str:
    words = []
    for word in text.split():
        if re.fullmatch(r"https://[\w./+%-]+", word):
            words.append(f"<{word}>")
        else:
            words.append(_as_markdown_text(word))
    return " ".join(words)


def without_local_folders(text: str) -> str:
    """Return the text with each absolute path cut to its last name."""
    return _LOCAL_FOLDERS.sub("…/", text)


def _public_location(source: SourceRecord) -> str:
    if source.kind == "path" or source.location.startswith(("/", "file:")):
        return "a local source"
    if source.kind == "git" and not _URL_OR_SCP_ADDRESS.match(source.location):
        return "a local source"
    return source.location


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters["text"] = _as_markdown_text
_templates.filters["linked_text"] = _as_markdown_with_links
_templates.filters["mb"] = readable_size
_templates.filters["public"] = without_local_folders
_templates.filters["passed_levels"] = lambda run: verdict.passed_levels(verdict.of_run(run))
_templates.filters["location"] = _public_location


@dataclass(frozen=True)
class ReleasePage:
    folder: Path
    manifest: Manifest
    runs: dict[Path, Evidence]
    caveat: str | None
    """The warning at the top of the page."""
    next_steps: NextSteps
    notes: Notes

    @classmethod
    def of(cls, wheelhouse: Wheelhouse, notes: Notes) -> "ReleasePage":
        manifest = wheelhouse.required_manifest()
        runs = evidence.current(wheelhouse.folder, manifest)
        caveat = hardware.load(manifest.hardware).caveat(verdict.of_runs(runs))
        return cls(wheelhouse.folder, manifest, runs, caveat, next_steps(wheelhouse.folder, manifest), notes)

    @property
    def title(self) -> str:
        return self.notes.title or f"Wheels for CPython {self.manifest.python}"

    @property
    def levels(self) -> list[LevelResult]:
        return levels_to_show(verdict.of_runs(self.runs))

    @property
    def failed_levels(self) -> list[LevelResult]:
        return [result for result in self.levels if result.status == "failed"]

    def summary(self, result: LevelResult) -> str:
        """Return one sentence on a level: what its pass shows, or why it did not pass."""
        if result.status != "passed":
            return result.reason
        rules = LEVELS[result.level]
        if rules.chips and not self.manifest.hardware:
            return "The publisher's own checks passed."
        return rules.a_pass_shows

    def instructions(self, place: Place) -> list[Instruction]:
        return place.instructions(self.manifest, is_hashed=pylock.is_hashed(read_lock(self.folder)))

    @property
    def linked_files(self) -> list[str]:
        written = [
            name for name in (PYLOCK, REQUIREMENTS, "Containerfile", SBOM, PATCHES) if name in self.manifest.files
        ]
        return [*written, MANIFEST, SUMS]

    @property
    def evidence_files(self) -> list[Path]:
        files = []
        for run in self.runs:
            files += [self.folder / run, self.folder / run.with_suffix(".xml")]
        return [file for file in files if file.exists()]

    def render(self, template: str, place: Place, **extra: object) -> str:
        return _templates.get_template(template).render(release=self, manifest=self.manifest, place=place, **extra)
