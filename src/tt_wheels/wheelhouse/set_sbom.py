"""A CycloneDX bill of materials for a whole set."""

from collections.abc import Sequence
from typing import Any

from tt_wheels.network import pylock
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
    for name, needed in wheel.built_against.items():
        properties.append(("built against", f"{name} {needed.version} sha256:{needed.sha256}"))
    for patch in wheel.patches:
        if patch.status == "applied":
            properties.append(("patch", f"{patch.name} sha256:{patch.sha256}"))
    component = sbom.component(wheel.name, wheel.version, wheel.sha256, properties)
    if wheel.vendored:
        component["components"] = list(map(sbom.library_component, wheel.vendored))
    return component


def _dependency(package: pylock.Package) -> dict[str, Any]:
    name = package["name"]
    version = package.get("version")
    url = pylock.direct_url(package)
    if url:  # a package URL would claim the index's project of that name
        sha256 = pylock.hashes_of(package.get("archive", {})).get("sha256")
        return sbom.component(name, version, sha256, [("source", url)])
    component = sbom.component(name, version, None, [])
    component["purl"] = f"pkg:pypi/{name}@{package['version'].replace('+', '%2B')}"
    return component


def set_sbom(wheels: Sequence[WheelRecord], lock: pylock.Lock) -> str:
    ours = {wheel.name for wheel in wheels}
    components = [_wheel(wheel) for wheel in wheels]
    for package in lock["packages"]:
        if package["name"] not in ours:
            components.append(_dependency(package))
    subject = sbom.component("wheelhouse", None, None, [])
    return sbom.document(subject, components) + "\n"
