"""The wheels and requirement files of a thin bundle, which takes ttnn and all dependencies from the index."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.build.needs.graph import requirements_on
from tt_wheels.errors import Failed
from tt_wheels.records import WheelRecord
from tt_wheels.system.python import Target
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata
from tt_wheels.wheelhouse.lock.files import PYLOCK
from tt_wheels.wheelhouse.manifest import Manifest

MODELS = "tt-metal-models"
_NEEDED = ("ttnn", "vllm", "vllm-tt-plugin")
_NOT_CARRIED = ("ttnn", "tt-sfpi")


@dataclass(frozen=True)
class Contents:
    wheels: list[WheelRecord]
    files: dict[str, str]
    """The text of each requirement file, by name."""
    warnings: list[str]


def _refuse(reason: str, next_step: str) -> Failed:
    return Failed(f"a thin bundle cannot hold this set: {reason}", next_step)


def _stock_ttnn(manifest: Manifest) -> WheelRecord:
    absent = [name for name in _NEEDED if not manifest.wheel(name)]
    absent += [skipped.name for skipped in manifest.missing if skipped.name not in absent]
    if absent:
        raise _refuse(f"it has no current {', '.join(absent)}", "Build the whole set first.")
    ttnn = manifest.wheel("ttnn")
    assert ttnn
    next_step = "Build with an official ttnn, or hand on the whole wheelhouse with `tt-wheels publish`."
    if not ttnn.official:
        raise _refuse(f"a bundle installs the index's ttnn, and this one was {ttnn.how}", next_step)
    if ttnn.overlay:
        raise _refuse("a bundle installs the index's ttnn, and this one has your files laid over it", next_step)
    if any(edit.status == "applied" for edit in ttnn.edits):
        raise _refuse("a bundle installs the index's ttnn, and this one has edited requirements", next_step)
    return ttnn


def _third_party_versions(folder: Path, manifest: Manifest) -> dict[str, str]:
    versions = {}
    for package in tomllib.loads((folder / PYLOCK).read_text())["packages"]:
        if manifest.wheel(package["name"]):
            continue
        if package.keys() & {"vcs", "archive", "directory"}:
            raise _refuse(f"{package['name']} does not come from an index", "Give it a recipe of its own.")
        versions[package["name"]] = package["version"]
    return versions


def _warnings(manifest: Manifest, ttnn: WheelRecord) -> list[str]:
    warnings = []
    if ttnn.restored:
        count = len(ttnn.restored)
        warnings.append(f"the bundle installs the index's ttnn, which lacks {count} kernel sources that this set added")
    if manifest.wheel("tt-sfpi"):
        warnings.append("tt-sfpi is left out: a bundle takes SFPI from its host")
    return warnings


def _as_file(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def bundle_contents(folder: Path, manifest: Manifest) -> Contents:
    """Return the contents for this wheelhouse, or raise with the reason why a bundle cannot hold it."""
    ttnn = _stock_ttnn(manifest)
    assert ttnn.source and ttnn.source.version
    target = Target(manifest.python)
    lines = {wheel.name: requirements(read_metadata(folder / wheel.file)) for wheel in manifest.wheels}
    carried = [wheel for wheel in manifest.wheels if not wheel.is_stack and wheel.name not in _NOT_CARRIED]
    for wheel in carried:
        for needed in requirements_on([*_NOT_CARRIED, *manifest.stack_names], lines[wheel.name], target):
            if needed.name != "ttnn" or not needed.specifier.contains(ttnn.source.version):
                raise _refuse(
                    f"{wheel.name} requires {needed}, which the index does not have",
                    f"Build with --without {wheel.name}, or hand on the wheelhouse with `tt-wheels publish`.",
                )

    versions = _third_party_versions(folder, manifest)
    # The stack wheel stays behind, so its own requirements, and the extras that it asks for, are listed here.
    wanted = {"torchvision"} & versions.keys()
    for wheel in manifest.wheels:
        all_needs = requirements_on(versions, lines[wheel.name], target, wheel.recipe.get("extras", []))
        without_extras = [] if wheel.is_stack else requirements_on(versions, lines[wheel.name], target)
        wanted.update(needed.name for needed in all_needs if needed not in without_extras)
    pins = [f"ttnn=={ttnn.source.version}"]
    # tt-model installs the other wheels by their paths, and only offers this one to the resolver.
    pins += [f"{wheel.name}=={wheel.version}" for wheel in carried if wheel.name == MODELS]
    pins += [f"{name}=={versions[name]}" for name in sorted(wanted)]
    files = {
        "requirements.txt": _as_file(pins),
        "constraints.txt": _as_file([f"{name}=={version}" for name, version in versions.items()]),
        "common.txt": _as_file(list(map(str, requirements_on(versions, lines["vllm"], target)))),
    }
    return Contents(carried, files, _warnings(manifest, ttnn))
