"""The records that one step hands to the next. The manifest and the evidence store some of them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from tt_wheels.levels import Level
from tt_wheels.recipe.job import Pull
from tt_wheels.wheel.sbom import Vendored

Status = Literal["passed", "failed", "not run"]
BenchRow = dict[str, Any]
Cause = Literal["not asked for", "no check", "interrupted", "host", "tt-wheels"]
"""Why a check or a level was not run, where that changes what a command does."""
FAULTS: tuple[Cause, ...] = ("host", "tt-wheels")
"""With these causes it should have run, and the wheels are not to blame."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class SourceRecord(Record):
    """The origin, version and commit of a source, once it has been found."""

    kind: Literal["index", "git", "path", "url"]
    location: str
    ref: str | None = None
    subdirectory: str = ""
    version: str | None = None
    """None if only the build backend can tell."""
    exact: bool = False
    """The tree is that version, not a later commit."""
    guessed: bool = False
    """Nothing tells the version, so it is the recipe's pin."""
    commit: str | None = None
    dirty: bool = False
    sha256: str | None = None
    """Of the downloaded file, or of a local folder's files."""


class PatchResult(Record):
    name: str
    sha256: str
    status: Literal["applied", "already applied", "not applied", "out of range"]
    reason: str = ""
    changes: dict[str, tuple[str | None, str | None]] = {}
    """Each touched file's hash before and after."""


class EditResult(Record):
    before: str | None
    after: str
    why: str
    status: Literal["applied", "needless", "unmatched"]
    """Needless: it changes nothing. Unmatched: the wheel has no requirement of that name."""


class TreeState(Record):
    """A patched source as a build sees it."""

    files: str = ""
    """A digest of the files before patching."""
    patched: dict[str, str] = {}
    """A digest of each file that a patch names, after patching."""
    git: dict[str, str] = {}


class SourceFacts(Record):
    """The facts about a wheel that are known before it is built."""

    source: SourceRecord
    tree: TreeState = Field(default_factory=TreeState)
    compilers: list[str] = []
    """The compilers that the source's own toolchain file names."""
    flags: list[str] = []
    """The recipe's optional flags that the source's build script accepts."""
    patches: list[PatchResult] = []
    requirements: list[str] = []
    build_requirements: list[str] = []
    """Those that pyproject.toml lists."""
    holds: list[str] = []
    expects: dict[str, str] = {}
    warnings: list[str] = []
    is_provisional: bool = False
    """Upstream or CMake could not be asked, so the next run asks again."""


class RawWheel(Record):
    """A builder's result, before repair."""

    file: str
    build_requirements: list[str] = []
    asked_for: list[str] = []
    """The names of the build requirements that the project asked for, installed or not."""
    ccache: dict[str, int] = {}
    warnings: list[str] = []


class RestoredFile(Record):
    """A run-time source that the project's packaging left out, and that was copied from the checkout."""

    member: str
    origin: str
    """Its path in the checkout."""
    needed_by: str


class OverlaidFile(Record):
    member: str
    origin: str
    """Its path in the checkout."""
    change: Literal["changed", "added", "deleted"]


class Overlaid(Record):
    """The official wheel whose binaries a wheel has, and the files in which the wheel differs from it."""

    release: str
    commit: str
    sha256: str
    files: list[OverlaidFile] = []


class RepairedWheel(Record):
    file: str
    raw: RawWheel
    changed: bool = True
    """False for an official wheel that is still byte for byte the same."""
    vendored: list[Vendored] = []
    linked_wheels: list[str] = []
    """The needed wheels whose libraries it loads."""
    third_parties: dict[str, str] = {}
    """The version of each compiled wheel from the index that it was built against, and will run beside."""
    dropped: list[str] = []
    came_with: list[tuple[str, str]] = []
    """The code and subject of each finding that an official wheel had before anything was dropped."""
    restored: list[RestoredFile] = []
    restored_from: str | None = None
    """For an official wheel: the commit of its release."""
    overlay: Overlaid | None = None
    why_not_restored: str = ""
    """Why the checkout of an official wheel's release could not be read. The next build tries again."""
    searched: dict[str, str] = {}
    """Each path of the host at which a library was looked for, with the state of the file there."""
    loader_folders: list[str] = []
    warnings: list[str] = []


class Finding(Record):
    code: str
    subject: str
    message: str
    severity: Literal["fault", "warning"] = "fault"
    known: bool = False
    """The recipe lists it, or the official wheel came with it."""


class AuditReport(Record):
    file: str
    size: int
    platform: str
    """The tag that the contents earn."""
    platform_reason: str | None
    host_libraries: list[str]
    sizes: dict[str, int]
    licences: list[str]
    findings: list[Finding]
    not_judged: list[str] = []
    """The questions that the wheel's own files cannot answer."""

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]


class BuiltAgainst(Record):
    """A wheel of the set, or a compiled one that the set installs, that was in a wheel's build environment."""

    version: str
    sha256: str


class WheelRecord(Record):
    name: str
    version: str
    file: str
    sha256: str
    size: int
    route: str
    how: str
    """The route in words. A downloaded wheel is never called built."""
    official: bool = False
    commit: str | None = None
    source: SourceRecord | None = None
    pulls: list[Pull] = []
    patches: list[PatchResult] = []
    overlay: Overlaid | None = None
    why_compiled: str = ""
    """Why an overlay would not do."""
    edits: list[EditResult] = []
    slim: bool = False
    dropped: list[str] = []
    restored: list[RestoredFile] = []
    restored_from: str | None = None
    """For an official wheel: the commit of its release, from which `restored` was taken."""
    vendored: list[Vendored] = []
    holds: list[str] = []
    expects: dict[str, str] = {}
    recipe: dict[str, Any] = {}
    definition: str = ""
    """A digest of the wheel's recipe, source and patches."""
    request: str = ""
    """A digest of `definition` and of the options that chose the source and the route."""
    tools: dict[str, str] = {}
    build_requirements: list[str] = []
    built_against: dict[str, BuiltAgainst] = {}
    """The wheels of the set that were in the build environment, by name."""
    ccache: dict[str, int] = {}
    audit: AuditReport

    @property
    def is_stack(self) -> bool:
        return self.source is None


class Check(Record):
    name: str
    status: Status
    reason: str = ""
    cause: Cause | None = None
    proves: bool = True
    """The level passes only if this check passes. A check that proves nothing can still fail the level."""
    identities: list[str] = []
    """For a user's check: digests of its name and folder. Two checks that share one of them are the same check."""


class LevelResult(Record):
    level: Level
    status: Status
    reason: str = ""
    cause: Cause | None = None
    seconds: float = 0
    checks: list[Check] = []
    notes: list[str] = []
    """Facts that the checks found, beside passing or failing."""
    warnings: list[str] = []
    since_last_pass: str = ""
    """For a failure: a sentence on what has changed since the level last passed in the wheelhouse."""
    failed_in: list[str] = []
    """In the verdict of a wheelhouse: the evidence files that hold the failures."""


def levels_to_show(levels: list[LevelResult]) -> list[LevelResult]:
    """Return the levels that have a check for these wheels."""
    return [result for result in levels if result.cause != "no check"]


class Evidence(Record):
    format: Literal[1] = 1
    created: str
    wheels: dict[str, str]
    """The tested files and their hashes; empty for a server that was only reached by `url`."""
    url: str | None = None
    lock: str | None = None
    """The hash of the pylock.toml that was installed, if one was."""
    machine: str | None = None
    """A digest of the machine's id. Most containers have none."""
    host_name: str | None = None
    """A digest of the machine's host name. Evidence from before the checks had `proves` has none."""
    dependencies: dict[str, str] = {}
    """The version of each third-party package in the lock."""
    conditions: str | None = None
    """A digest of the host, the checks and their options, by which a build knows that it can reuse this."""
    tested: dict[str, str] = {}
    """The options that the hardware's checks ran with, by name."""
    own_checks: list[str] | None = None
    """The files of the user's own checks that ran. Evidence from earlier releases does not say."""
    host: dict[str, Any]
    levels: list[LevelResult]
    bench: list[BenchRow] = []

    @field_validator("host")
    @classmethod
    def _holds_texts(cls, host: dict[str, Any]) -> dict[str, Any]:
        for key, value in host.items():
            if not isinstance(value, str | list | None):
                raise ValueError(f"`{key}` must be a text or a list, not {value!r}")
        return host


class Diagnosis(Record):
    purpose: str
    name: str
    found: str
    mend: str | None = None
    """The fix, or None if nothing is missing."""
