"""Read and edit a wheel's metadata. Edits go line by line, because a parser would drop unknown fields."""

import re
from collections.abc import Iterable

from packaging.metadata import parse_email
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import BadInput
from tt_wheels.wheel.archive import Wheel


def _set_field(wheel: Wheel, file: str, field: str, values: list[str]) -> None:
    """Replace all of a field's values. The new values go where the first old value was."""
    name = f"{wheel.dist_info}/{file}"
    text = wheel.read(name).decode(errors="surrogateescape")
    first_line = text.partition("\n")[0]
    newline = "\r\n" if first_line.endswith("\r") else "\n"
    head, blank, body = text.partition(newline * 2)

    before: list[str] = []
    after: list[str] = []
    old_values = []
    # A line that starts with white space continues the one above.
    for line in re.split(rf"{newline}(?![ \t])", head.removesuffix(newline)):
        if line.lower().startswith(f"{field.lower()}:"):
            value = line.partition(":")[2]
            old_values.append(" ".join(value.split()))
        elif old_values:
            after.append(line)
        else:
            before.append(line)
    if values == old_values:
        return
    new_lines = [f"{field}: {value}" for value in values]
    head = newline.join(before + new_lines + after)
    wheel.put(name, (head + (blank or newline) + body).encode(errors="surrogateescape"))


def requirements(metadata: bytes) -> list[str]:
    return parse_email(metadata)[0].get("requires_dist", [])


def required_projects(requires_dist: Iterable[str]) -> set[str]:
    """Return the canonical project names in these requirements, whatever their markers say."""
    projects: set[str] = set()
    for line in requires_dist:
        if name := re.match(r"[\w.-]+", line):
            projects.add(canonicalize_name(name[0]))
    return projects


def set_requirements(wheel: Wheel, values: list[str]) -> None:
    _set_field(wheel, "METADATA", "Requires-Dist", values)


def scripts(wheel: Wheel) -> list[tuple[str, str]]:
    """Return the name and the target of each script in entry_points.txt."""
    file = f"{wheel.dist_info}/entry_points.txt"
    if file not in wheel.members:
        return []
    found = []
    section = ""
    for line in map(str.strip, wheel.read(file).decode(errors="replace").splitlines()):
        if line.startswith("["):
            section = line.strip("[] ")
        elif line and not line.startswith(("#", ";")) and section in ("console_scripts", "gui_scripts"):
            name, _, target = line.partition("=")
            found.append((name.strip(), target.strip()))
    return found


def stated_tags(wheel: Wheel) -> frozenset[Tag]:
    text = wheel.read(f"{wheel.dist_info}/WHEEL").decode()
    tags: set[Tag] = set()
    for stated in re.findall(r"(?im)^Tag:(.*)$", text):
        try:
            tags |= parse_tag(stated.strip())
        except ValueError:
            raise BadInput(
                f"{wheel.filename}: `Tag: {stated.strip()}` in WHEEL is not a tag",
                "Build it again; a tag reads like py3-none-any.",
            ) from None
    return frozenset(tags)


def set_platforms(wheel: Wheel, platforms: Iterable[str]) -> None:
    tags = set()
    for platform in platforms:
        for old in wheel.tags:
            tags.add(Tag(old.interpreter, old.abi, platform))
    wheel.tags = frozenset(tags)
    _set_field(wheel, "WHEEL", "Tag", sorted(map(str, tags)))
    _set_field(wheel, "WHEEL", "Root-Is-Purelib", ["false"])


def set_version(wheel: Wheel, version: Version) -> None:
    _set_field(wheel, "METADATA", "Version", [str(version)])
    old = wheel.dist_info.removesuffix(".dist-info")
    new = f"{wheel.name}-{version}"
    for name in list(wheel.members):
        if name.startswith((f"{old}.dist-info/", f"{old}.data/")):
            wheel.members[new + name.removeprefix(old)] = wheel.members.pop(name)
    wheel.version = version
    wheel.dist_info = f"{new}.dist-info"


def new_wheel(project: str, version: str, summary: str, requires: Iterable[str]) -> Wheel:
    """Return a pure wheel that holds only its metadata."""
    wheel = Wheel(project.replace("-", "_"), Version(version), [Tag("py3", "none", "any")])
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {project}",
        f"Version: {wheel.version}",
        f"Summary: {' '.join(summary.split())}",
    ]
    for requirement in requires:
        fields.append(f"Requires-Dist: {requirement}")
    wheel.put(f"{wheel.dist_info}/METADATA", "\n".join([*fields, ""]).encode())
    wheel.put(
        f"{wheel.dist_info}/WHEEL",
        b"Wheel-Version: 1.0\nGenerator: tt-wheels\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    )
    return wheel
