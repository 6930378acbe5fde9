"""Read --pin and --source as people type them."""

import re
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from tt_wheels.errors import BadInput
from tt_wheels.recipe.job import Origin
from tt_wheels.recipe.model import Pin, Source
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.system.files import user_path
from tt_wheels.system.git import COMMIT
from tt_wheels.system.redact import quote_password, redact

_GIT_URL = re.compile(r"(?:git\+)?(?P<url>(?:\w+://[^/]*|[^/:]+:(?!//))?[^@]*)(?:@(?P<ref>[^:]+))?")


def assignments(recipes: Recipes, typed: Sequence[str], option: str) -> dict[str, str]:
    found = {}
    for text in typed:
        name, _, value = text.partition("=")
        value = value.removeprefix("=").strip()
        if not value:
            raise BadInput(f"{option} {redact(text)} has no value", f"Write {option} NAME=VALUE.")
        found[known_name(name.strip(), recipes.movable_names(), "source or recipe")] = value
    return found


def parse_pin(text: str, source: Source) -> Pin:
    """Read a version or, for a source in git, any ref."""
    try:
        version = Version(text)
    except InvalidVersion:
        if not source.git:
            raise BadInput(f"`{text}` is not a version", "For a commit, use --source NAME=URL@REF.") from None
        return Pin(commit=text)
    # A development tag is a ref: no index has it.
    is_a_ref = COMMIT.fullmatch(text) or version.is_devrelease or not source.version
    if source.git and is_a_ref:
        return Pin(commit=text)
    return Pin(version=str(version))


def pinned_origin(name: str, source: Source, pin: Pin) -> Origin:
    if source.path:
        return Origin("path", source.path, version=pin.version)
    if source.git:
        ref = pin.commit or source.tag.replace("{version}", pin.version or "")
        return Origin("git", quote_password(source.git), ref, pin.version)
    if source.named_by:
        return Origin("url", f"the release that {source.named_by.recipe} names", version=pin.version)
    return Origin("index", name, version=pin.version, sha256=pin.sha256)


def parse_source(text: str) -> Origin:
    text, _, subdirectory = text.partition("#subdirectory=")
    if ".." in subdirectory.split("/"):
        raise BadInput(f"the subdirectory {subdirectory} leaves the source", "Name a folder inside it.")
    subdirectory = subdirectory.strip("/")
    path = user_path(text)
    if path.exists():
        return Origin("path", str(path.resolve()), subdirectory=subdirectory)
    found = _GIT_URL.fullmatch(quote_password(text))
    if found and not text.startswith("-"):
        ref = found["ref"] or "HEAD"
        repository = user_path(found["url"])
        if repository.is_dir():
            return Origin("git", str(repository.resolve()), ref, subdirectory=subdirectory)
        if ":" in found["url"]:
            return Origin("git", found["url"], ref, subdirectory=subdirectory)
    raise BadInput(f"{redact(text)} is neither a path that exists nor a git URL", "Write NAME=PATH or NAME=URL@REF.")
