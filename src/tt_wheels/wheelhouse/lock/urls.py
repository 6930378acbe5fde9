"""Requirements of the form `NAME @ URL`, which name a file, a folder or a git repository and bypass the index."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.network import pylock
from tt_wheels.system.redact import redact
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata


def _urls_required_by(wheel: Path) -> Iterator[tuple[str, str]]:
    for line in requirements(read_metadata(wheel)):
        if "@" in line:
            requirement = Requirement(line)
            if requirement.url:
                yield canonicalize_name(requirement.name), requirement.url


def urls_for_pip(lock: pylock.Lock, wheels: Iterable[Path]) -> dict[str, str]:
    """Return the URL of each such package by its name.

    pip takes two spellings of a URL for a conflict, so a wheel's own spelling wins over the lock's.
    """
    spellings: dict[str, set[str]] = {}
    for wheel in wheels:
        for name, url in _urls_required_by(wheel):
            spellings.setdefault(name, set()).add(url)
    urls = {}
    for package in lock["packages"]:
        name = package["name"]
        locked = pylock.direct_url(package)
        if locked and len(spellings.get(name, ())) == 1:
            urls[name] = redact(spellings[name].pop())
        elif locked:
            urls[name] = redact(locked)
    return urls


def refuse_to_gather(urls: dict[str, str]) -> None:
    if urls:
        named = ", ".join(f"{name} @ {url}" for name, url in urls.items())
        raise BadInput(
            f"--with-dependencies cannot gather {named}: an installer would still follow the URL",
            "Give that package a recipe of its own, and require it by name.",
        )


def exposed_logins(wheels: Iterable[Path]) -> list[str]:
    """Return a sentence for each requirement whose URL holds a password or a token."""
    found = []
    for wheel in wheels:
        for name, url in _urls_required_by(wheel):
            if redact(url) != url:
                found.append(
                    f"the METADATA of {wheel.name} holds a login, in the URL of its requirement {name}; "
                    "take it out of the URL, and keep it in ~/.netrc or git's credential helper"
                )
    return found
