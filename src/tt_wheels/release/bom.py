"""A CycloneDX bill of materials for a whole set."""

import tomllib
from collections.abc import Sequence
from typing import Any

from tt_wheels.records import WheelRecord
from tt_wheels.wheel import sbom

SBOM = "sbom.cdx.json"


def _wheel(wheel: WheelRecord) -> dict[str, Any]:
    facts = {"route": wheel.route, "source": wheel.source.location if wheel.source else None, "commit": wheel.commit}
    properties = [(key, value) for key, value in facts.items() if value]
    properties += [("patch", f"{p.name} sha256:{p.sha256}") for p in wheel.patches if p.status == "applied"]
    component = sbom.component(wheel.name, wheel.version, wheel.sha256, properties)
    if wheel.vendored:
        component["components"] = list(map(sbom.library_component, wheel.vendored))
    return component


def set_sbom(wheels: Sequence[WheelRecord], pylock: str) -> str:
    ours = {wheel.name for wheel in wheels}
    dependencies = [
        {
            **sbom.component(p["name"], p["version"], None, []),
            "purl": f"pkg:pypi/{p['name']}@{p['version'].replace('+', '%2B')}",
        }
        for p in tomllib.loads(pylock)["packages"]
        if p["name"] not in ours
    ]
    subject = sbom.component("wheelhouse", None, None, [])
    return sbom.document(subject, [*map(_wheel, wheels), *dependencies]) + "\n"
