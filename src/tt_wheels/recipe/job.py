"""One wheel to make: its recipe, and where its source comes from."""

from dataclasses import dataclass
from typing import Literal

from tt_wheels.recipe.model import Pin, Recipe, Source
from tt_wheels.recipe.patches import Patch
from tt_wheels.system.files import digest_of
from tt_wheels.system.private_digest import sealed
from tt_wheels.system.python import Target
from tt_wheels.system.redact import note_secrets_in, quote_password, redact


@dataclass(frozen=True)
class Origin:
    kind: Literal["index", "git", "path", "url"]
    location: str
    """For a `named-by` source, this is only a description until the naming wheel is made."""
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
        if self.ref:
            return f"{redact(self.location)}@{self.ref}"
        return redact(self.location)

    @property
    def is_remote(self) -> bool:
        return self.kind == "git" and not self.location.startswith(("/", "file:"))


@dataclass(frozen=True)
class ReleaseTag:
    """Where the source of an official wheel is."""

    url: str
    name: str
    commit: str | None
    """The commit that the tag must name, if that is known."""


@dataclass(frozen=True)
class Pull:
    """A pull request, as it was when it was fetched."""

    number: int
    url: str
    commit: str
    base: str
    """The merge base, against which its own changes were taken."""
    is_in_pin: bool = False

    @property
    def patch_name(self) -> str:
        return f"pull-{self.number}.diff"


@dataclass(frozen=True)
class Job:
    name: str
    recipe: Recipe
    source: Source
    origin: Origin
    patches: tuple[Patch, ...]
    target: Target
    official: Pin | None = None
    """The release whose official wheel can be taken, if there is one."""
    slim: bool = False
    release_tag: ReleaseTag | None = None
    releases: tuple[Pin, ...] | None = None
    """The releases that the recipes pin, for an overlay. None if the user has chosen a route."""
    own_build_key: str = ""
    """A key of the user's recipes that only a build can follow, with its file."""
    pulls: tuple[Pull, ...] = ()
    """The diffs of those that are not in the pin already are the first of `patches`."""

    def __post_init__(self) -> None:
        # Any step may print a part of the recipe.
        note_secrets_in([self.recipe.model_dump(), self.source.model_dump(), self.origin.location])


def release_tag(source: Source, version: str | None, commit: str | None) -> ReleaseTag | None:
    """Return upstream's tag of a release. A fork's tag of the same name may be another commit."""
    url = source.upstream or source.git
    if not url or not version:
        return None
    return ReleaseTag(quote_password(url), source.tag.replace("{version}", version), commit)


def definition_of(recipe: Recipe, source: Source, patches: tuple[Patch, ...]) -> str:
    """Return a digest of a wheel's recipe, source and patches. Manifests store it, so its form must not change."""
    # The excluded keys came after format 1 was released. They must not make a stored wheel look outdated.
    fields = recipe.model_dump(
        exclude={
            "edit": {"__all__": {"only_lower"}},
            "audit": {"warn_mb"},
            "compile": {"libraries": True, "untracked_outputs": True},
            "overlay": True,
        }
    )
    return digest_of(sealed([fields, source.model_dump(), [patch.sha256 for patch in patches]]))
