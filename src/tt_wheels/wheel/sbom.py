"""CycloneDX documents, with no date or serial number, so that they repeat byte for byte."""

import json
from dataclasses import dataclass
from typing import Any

from tt_wheels.wheel.archive import Wheel

FILE = "sboms/tt-wheels.cdx.json"


@dataclass(frozen=True)
class Vendored:
    """A library that repair copied into a wheel."""

    member: str
    origin: str
    sha256: str
    """Of the original, before it was patched."""
    package: str | None = None
    version: str | None = None
    licence_files: tuple[str, ...] = ()
    """Relative to the wheel's .dist-info folder."""


def component(name: str, version: str | None, sha256: str | None, properties: list[tuple[str, str]]) -> dict[str, Any]:
    fields = {
        "type": "library",
        "name": name,
        "version": version,
        "hashes": sha256 and [{"alg": "SHA-256", "content": sha256}],
        "properties": [{"name": f"tt-wheels:{key}", "value": value} for key, value in properties],
    }
    return {key: value for key, value in fields.items() if value}


def library_component(library: Vendored) -> dict[str, Any]:
    properties = [("origin", library.origin), *(("licence-file", file) for file in library.licence_files)]
    properties += [("package", library.package)] if library.package else []
    return component(library.member, library.version, library.sha256, properties)


def document(subject: dict[str, Any], components: list[dict[str, Any]]) -> str:
    tools = {"components": [{"type": "application", "name": "tt-wheels"}]}
    head = {"bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1}
    return json.dumps({**head, "metadata": {"tools": tools, "component": subject}, "components": components}, indent=1)


def vendored_in(wheel: Wheel) -> list[Vendored]:
    name = f"{wheel.dist_info}/{FILE}"
    libraries = []
    for item in json.loads(wheel.read(name))["components"] if name in wheel.members else []:
        pairs = [(p["name"].removeprefix("tt-wheels:"), p["value"]) for p in item["properties"]]
        texts = tuple(value for key, value in pairs if key == "licence-file")
        found, sha256 = dict(pairs), item["hashes"][0]["content"]
        libraries.append(
            Vendored(item["name"], found["origin"], sha256, found.get("package"), item.get("version"), texts)
        )
    return libraries


def add_vendored(wheel: Wheel, libraries: list[Vendored]) -> None:
    merged = {library.member: library for library in [*vendored_in(wheel), *libraries]}
    components = [library_component(merged[member]) for member in sorted(merged)]
    subject = component(wheel.name, wheel.version.public, None, [])
    wheel.put(f"{wheel.dist_info}/{FILE}", document(subject, components).encode())
