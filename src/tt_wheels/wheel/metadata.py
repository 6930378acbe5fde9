"""Edit METADATA and WHEEL line by line: rewriting them through a parser drops unknown fields."""

import re
from collections.abc import Callable, Iterable

from packaging.metadata import parse_email
from packaging.tags import Tag, parse_tag
from packaging.version import Version

from tt_wheels.wheel.archive import Wheel


def _edit_field(wheel: Wheel, file: str, field: str, edit: Callable[[list[str]], list[str]]) -> None:
    """Replace all of a field's values with their edit, at the place of the first."""
    name = f"{wheel.dist_info}/{file}"
    text = wheel.read(name).decode()
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    head, blank, body = text.partition(newline * 2)
    lines = re.split(rf"{newline}(?![ \t])", head.removesuffix(newline))
    places = [i for i, line in enumerate(lines) if line.lower().startswith(f"{field.lower()}:")]
    before = [" ".join(lines[i].partition(":")[2].split()) for i in places]
    after = edit(before)
    if after != before:
        kept = [line for i, line in enumerate(lines) if i not in places]
        at = places[0] if places else len(kept)
        kept[at:at] = [f"{field}: {value}" for value in after]
        wheel.put(name, (newline.join(kept) + (blank or newline) + body).encode())


def requirements(metadata: bytes) -> list[str]:
    return parse_email(metadata)[0].get("requires_dist", [])


def set_requirements(wheel: Wheel, values: list[str]) -> None:
    _edit_field(wheel, "METADATA", "Requires-Dist", lambda _: values)


def stated_tags(wheel: Wheel) -> frozenset[Tag]:
    stated = re.findall(r"(?im)^Tag:\s*([^-\s]+-[^-\s]+-[^-\s]+)\s*$", wheel.read(f"{wheel.dist_info}/WHEEL").decode())
    return frozenset().union(*map(parse_tag, stated))


def set_platforms(wheel: Wheel, platforms: Iterable[str]) -> None:
    wheel.tags = frozenset(Tag(t.interpreter, t.abi, platform) for platform in platforms for t in wheel.tags)
    _edit_field(wheel, "WHEEL", "Tag", lambda _: sorted(map(str, wheel.tags)))
    _edit_field(wheel, "WHEEL", "Root-Is-Purelib", lambda _: ["false"])


def set_version(wheel: Wheel, version: Version) -> None:
    _edit_field(wheel, "METADATA", "Version", lambda _: [str(version)])
    old, new = wheel.dist_info.removesuffix(".dist-info"), f"{wheel.name}-{version}"
    for name in list(wheel.members):
        if name.startswith((f"{old}.dist-info/", f"{old}.data/")):
            wheel.members[new + name.removeprefix(old)] = wheel.members.pop(name)
    wheel.version, wheel.dist_info = version, f"{new}.dist-info"


def new_wheel(project: str, version: str, summary: str, requires: Iterable[str]) -> Wheel:
    """A pure wheel that holds only its metadata."""
    wheel = Wheel(project.replace("-", "_"), Version(version), [Tag("py3", "none", "any")])
    fields = ["Metadata-Version: 2.4", f"Name: {project}", f"Version: {wheel.version}"]
    fields += [f"Summary: {' '.join(summary.split())}", *(f"Requires-Dist: {line}" for line in requires)]
    wheel.put(f"{wheel.dist_info}/METADATA", "\n".join([*fields, ""]).encode())
    wheel.put(
        f"{wheel.dist_info}/WHEEL",
        b"Wheel-Version: 1.0\nGenerator: tt-wheels\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    )
    return wheel
