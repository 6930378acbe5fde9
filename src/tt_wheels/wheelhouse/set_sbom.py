"""A CycloneDX bill of materials for a whole set."""

import tomllib
from collections.abc import Sequence
from typing import Any

from tt_wheels.records import WheelRecord
from tt_wheels.wheel import sbom

SBOM = "sbom.cdx.json"


def _wheel(wheel: WheelRecord) -> dict[str, Any]:
    properties: list[tuple[str, str]] = [("route", wheel.route)]
    if wheel.source:
        properties.append(("source", wheel.source.location))
    if wheel.commit:
        properties.append(("commit", wheel.commit))
    if wheel.restored_from:
        properties.append(("sources added from", wheel.restored_from))
    for patch in wheel.patches:
        if patch.status == "applied":
            properties.append(("patch", f"{patch.name} sha256:{patch.sha256}"))
    component = sbom.component(wheel.name, wheel.version, wheel.sha256, properties)
    if wheel.vendored:
        component["components"] = list(map(sbom.library_component, wheel.vendored))
    return component


def _dependency(name: str, version: str) -> dict[str, Any]:
    component = sbom.component(name, version, None, [])
    component["purl"] = f"pkg:pypi/{name}@{version.replace('+', '%2B')}"
    return component


def set_sbom(wheels: Sequence[WheelRecord], pylock: str) -> str:
    ours = {wheel.name for wheel in wheels}
    components = [_wheel(wheel) for wheel in wheels]
    for package in tomllib.loads(pylock)["packages"]:
        if package["name"] not in ours:
            components.append(_dependency(package["name"], package["version"]))
    subject = sbom.component("wheelhouse", None, None, [])
    return sbom.document(subject, components) + "\n"
