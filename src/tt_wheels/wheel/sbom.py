"""Write and read CycloneDX documents. They have no date or serial number, so that builds repeat byte for byte."""

import json
from dataclasses import dataclass
from typing import Any

from tt_wheels.errors import BadInput
from tt_wheels.wheel.archive import Wheel

FILE = "sboms/tt-wheels.cdx.json"
_PREFIX = "tt-wheels:"


@dataclass(frozen=True)
class Vendored:
    """A library that repair copied into a wheel."""

    member: str
    origin: str
    sha256: str
    """The hash of the library before it was patched."""
    package: str | None = None
    version: str | None = None
    licence_files: tuple[str, ...] = ()
    """Paths relative to the wheel's .dist-info folder."""
    purl: str | None = None
    """The package URL, if the library came from a package of the system."""


def component(name: str, version: str | None, sha256: str | None, properties: list[tuple[str, str]]) -> dict[str, Any]:
    fields: dict[str, Any] = {"type": "library", "name": name}
    if version:
        fields["version"] = version
    if sha256:
        fields["hashes"] = [{"alg": "SHA-256", "content": sha256}]
    if properties:
        fields["properties"] = [{"name": _PREFIX + key, "value": text} for key, text in properties]
    return fields


def library_component(library: Vendored) -> dict[str, Any]:
    properties = [("origin", library.origin)]
    for file in library.licence_files:
        properties.append(("licence-file", file))
    if library.package:
        properties.append(("package", library.package))
    fields = component(library.member, library.version, library.sha256, properties)
    if library.purl:
        fields["purl"] = library.purl
    return fields


def document(subject: dict[str, Any], components: list[dict[str, Any]]) -> str:
    tools = {"components": [{"type": "application", "name": "tt-wheels"}]}
    content = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": tools, "component": subject},
        "components": components,
    }
    return json.dumps(content, indent=1)


def _library_of(item: dict[str, Any]) -> Vendored:
    """Return the library that `library_component` made this component from."""
    properties = {}
    licence_files = []
    for each in item["properties"]:
        key = each["name"].removeprefix(_PREFIX)
        if key == "licence-file":
            licence_files.append(str(each["value"]))
        else:
            properties[key] = str(each["value"])
    return Vendored(
        member=str(item["name"]),
        origin=properties["origin"],
        sha256=item["hashes"][0]["content"],
        package=properties.get("package"),
        version=item.get("version"),
        licence_files=tuple(licence_files),
        purl=item.get("purl"),
    )


def vendored_in(wheel: Wheel) -> list[Vendored]:
    name = f"{wheel.dist_info}/{FILE}"
    if name not in wheel.members:
        return []
    try:
        components = json.loads(wheel.read(name))["components"]
        return [_library_of(item) for item in components]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"{wheel.filename}: {name} is damaged: {error!r}", "Build or repair the wheel again.") from None


def add_vendored(wheel: Wheel, libraries: list[Vendored]) -> None:
    merged = {library.member: library for library in vendored_in(wheel) + libraries}
    components = [library_component(merged[member]) for member in sorted(merged)]
    subject = component(wheel.name, wheel.version.public, None, [])
    wheel.put(f"{wheel.dist_info}/{FILE}", document(subject, components).encode())
