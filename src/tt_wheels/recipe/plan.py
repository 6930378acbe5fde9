"""Turn the recipes and a command line into one job for each wheel."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.version import InvalidVersion, Version

from tt_wheels.errors import BadInput, Failed
from tt_wheels.globs import matches_any
from tt_wheels.host.files import digest_of
from tt_wheels.host.git import COMMIT
from tt_wheels.host.redact import redact
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.recipe.model import Pin, Recipe, Source, in_range
from tt_wheels.recipe.patches import Patch

Route = Literal["release", "source", "prebuilt", "container"]
_GIT_URL = re.compile(r"(?:git\+)?(?P<url>(?:\w+://[^/]*|[^/:]+:(?!//))?[^@]*)(?:@(?P<ref>[^:]+))?")


@dataclass(frozen=True)
class Origin:
    kind: Literal["index", "git", "path"]
    location: str
    ref: str | None = None
    version: str | None = None
    """Set when the pin states it; otherwise the tree's tags tell."""
    sha256: str | None = None
    subdirectory: str = ""
    is_past_version: bool = False
    """The tree is a later commit than the version that is stated."""

    def __str__(self) -> str:
        if self.kind == "index":
            return f"{self.location} {self.version} on the index"
        return redact(self.location) + (f"@{self.ref}" if self.ref else "")


@dataclass(frozen=True)
class Job:
    name: str
    recipe: Recipe
    source: Source
    origin: Origin
    route: Route
    patches: tuple[Patch, ...]
    slim: bool = False

    @property
    def compiles(self) -> bool:
        return self.route == "container" or (self.route == "source" and self.recipe.compile is not None)

    @property
    def definition(self) -> str:
        return digest_of([self.recipe.model_dump(), self.source.model_dump(), [p.sha256 for p in self.patches]])

    @property
    def request(self) -> str:
        return digest_of([self.definition, asdict(self.origin), self.route, self.slim])


@dataclass(frozen=True)
class Choices:
    named_set: str | None = None
    pins: Sequence[str] = ()
    sources: Sequence[str] = ()
    route: Route = "release"
    slim: bool = False


def parse_pin(text: str, source: Source) -> Pin:
    """A version or, for a source in git, any ref. A development tag is a ref: no index has it."""
    try:
        version = Version(text)
        if not (source.git and (COMMIT.fullmatch(text) or version.is_devrelease or not source.version)):
            return Pin(version=str(version))
    except InvalidVersion:
        if not source.git:
            raise BadInput(f"`{text}` is not a version", "For a commit, use --source NAME=URL@REF.") from None
    return Pin(commit=text)


def _pinned(name: str, source: Source, pin: Pin) -> Origin:
    if source.path:
        return Origin("path", source.path, version=pin.version)
    if source.git:
        ref = pin.commit or source.tag.replace("{version}", pin.version or "")
        return Origin("git", source.git, ref, pin.version, pin.sha256)
    return Origin("index", name, version=pin.version, sha256=pin.sha256)


def _parse_source(text: str) -> Origin:
    text, _, subdirectory = text.partition("#subdirectory=")
    if ".." in subdirectory.split("/"):
        raise BadInput(f"the subdirectory {subdirectory} leaves the source", "Name a folder inside it.")
    subdirectory = subdirectory.strip("/")
    if (path := Path(text).expanduser()).exists():
        return Origin("path", str(path.resolve()), subdirectory=subdirectory)
    if (found := _GIT_URL.fullmatch(text)) and not text.startswith("-"):
        url, ref = found["url"], found["ref"] or "HEAD"
        if (path := Path(url).expanduser()).is_dir():
            return Origin("git", str(path.resolve()), ref, subdirectory=subdirectory)
        if ":" in url:
            return Origin("git", url, ref, subdirectory=subdirectory)
    raise BadInput(f"{redact(text)} is neither a path that exists nor a git URL", "Write NAME=PATH or NAME=URL@REF.")


def assignments(book: Recipes, typed: Sequence[str], option: str) -> dict[str, str]:
    found = {}
    for text in typed:
        name, _, value = text.partition("=")
        value = value.removeprefix("=").strip()
        if not value:
            raise BadInput(f"{option} {redact(text)} has no value", f"Write {option} NAME=VALUE.")
        names = {*book.sources, *(name for name, recipe in book.recipes.items() if not recipe.stack)}
        found[known_name(name.strip(), names, "source or recipe")] = value
    return found


def _is_for(patch: Patch, recipe: Recipe) -> bool:
    folders = [f"{folder}/*" for folder in recipe.tree.folders] if recipe.tree else ["*"]
    return any(matches_any(file, folders) and not matches_any(file, recipe.ignores) for file in patch.files)


def _patches_for(book: Recipes, name: str) -> tuple[Patch, ...]:
    source = book.source_of(name)
    siblings = [recipe for other, recipe in book.recipes.items() if book.source_of(other) == source]
    patches = book.patches(source)
    for patch in patches:
        if not patch.optional and not any(_is_for(patch, recipe) for recipe in siblings):
            raise Failed(
                f"{patch.path} would reach no wheel: none is made from {', '.join(patch.files)}",
                "If it is only for `tt-wheels patch`, add `Optional: yes` to its header.",
            )
    return tuple(patch for patch in patches if _is_for(patch, book.recipes[name]))


def _route(name: str, recipe: Recipe, origin: Origin, asked: Route, is_official: bool) -> Route:
    if asked == "prebuilt" and recipe.compile:
        if origin.kind != "path":
            raise BadInput("--prebuilt needs a compiled checkout", f"Add --source {recipe.source or name}=PATH.")
        return asked
    if asked == "container" and recipe.container:
        return asked
    return "release" if recipe.release and is_official and asked != "source" else "source"


def index_project(book: Recipes, source: str) -> str | None:
    """The project on the index whose releases are this source's versions."""
    official = [name for name, recipe in book.recipes.items() if recipe.release and book.source_of(name) == source]
    return next(iter(official), None if book.sources[source].git or book.sources[source].path else source)


def plan(book: Recipes, names: Sequence[str], choices: Choices, newest: Callable[[str], str]) -> list[Job]:
    """`newest` tells a project's last release, for a pin of `latest`."""
    pins, sources = assignments(book, choices.pins, "--pin"), assignments(book, choices.sources, "--source")
    set_pins = book.named_set(choices.named_set).pins if choices.named_set else {}
    jobs = []
    for name in names:
        recipe, source_name = book.recipes[name], book.source_of(name)
        source = book.sources[source_name]
        pin = set_pins.get(source_name, source)
        if typed := pins.get(name, pins.get(source_name)):
            if typed == "latest":
                typed = newest(project) if (project := index_project(book, source_name)) else "HEAD"
            pin = parse_pin(typed, source)
            known = [source, *(s.pins[source_name] for s in book.sets.values() if source_name in s.pins)]
            pin = next((other for other in known if pin.version and other.version == pin.version), pin)
        origin = _pinned(source_name, source, pin)
        if moved := sources.get(name, sources.get(source_name)):
            # Beside --source, a pin only says what version that tree is.
            origin = replace(_parse_source(moved), version=pin.version if typed else None)
        patches = _patches_for(book, name)
        is_patched = any(in_range(origin.version, patch.versions) for patch in patches)
        is_official = bool(pin.version) and not moved and not source.path and not is_patched
        route = _route(name, recipe, origin, choices.route, is_official)
        if route == "release":
            origin = Origin("index", name, version=pin.version, sha256=pin.sha256)
        else:
            sha256 = None if recipe.release or origin.kind != "index" else origin.sha256
            origin = replace(origin, sha256=sha256, subdirectory=origin.subdirectory or recipe.subdirectory)
        jobs.append(Job(name, recipe, source, origin, route, patches, choices.slim))
    return jobs
