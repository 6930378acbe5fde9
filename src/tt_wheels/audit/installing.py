"""Find the mistakes for which pip or uv refuses to install a wheel."""

import re
from collections.abc import Iterator
from email.parser import BytesHeaderParser

from packaging.metadata import RawMetadata
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tt_wheels.audit.findings import fault, warning
from tt_wheels.records import Finding
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import data_scheme

_SCHEMES = ("purelib", "platlib", "scripts", "headers", "data")
_FUNCTION = re.compile(r"[\w.]+:[\w.-]+\s*(\[.*\])?")


def _wheel_version(wheel: Wheel) -> Iterator[Finding]:
    fields = BytesHeaderParser().parsebytes(wheel.read(f"{wheel.dist_info}/WHEEL"))
    version = str(fields.get("Wheel-Version", "")).strip()
    if not version:
        yield fault("install", "Wheel-Version", "WHEEL has no Wheel-Version; write `Wheel-Version: 1.0`")
    elif not re.fullmatch(r"1\.\d+|0\.1", version):  # both installers still take the draft, 0.1
        yield fault("install", "Wheel-Version", f"WHEEL has Wheel-Version {version}, and installers know only 1.x")
    elif version not in ("1.0", "0.1"):
        yield warning("install", "Wheel-Version", f"WHEEL has Wheel-Version {version}, which installers warn of")


def _data_folders(wheel: Wheel) -> Iterator[Finding]:
    for name in wheel.members:
        top, _, rest = name.partition("/")
        if top.endswith(".data") and data_scheme(name) not in _SCHEMES:
            place = f"{top}/{rest.partition('/')[0]}"
            yield fault("install", place, f"{place} is not one of the folders {', '.join(_SCHEMES)}")


def _scripts(wheel: Wheel) -> Iterator[Finding]:
    for name, target in metadata.scripts(wheel):
        if not _FUNCTION.fullmatch(target):
            yield fault("install", name, f"the script {name} in entry_points.txt needs `= module:function`")
        elif name.startswith("/") or ".." in name.split("/"):
            yield fault("install", name, f"the script {name} in entry_points.txt would leave the scripts' folder")


def _requirements(wheel: Wheel, fields: RawMetadata) -> Iterator[Finding]:
    try:
        wheel.read(f"{wheel.dist_info}/METADATA").decode()
    except UnicodeError:
        yield fault("install", "METADATA", "METADATA is not UTF-8")
    for line in fields.get("requires_dist", []):
        try:
            Requirement(" ".join(line.split()))
        except InvalidRequirement as error:
            cause = str(error).partition("\n")[0]
            yield fault("install", line, f"`Requires-Dist: {line}` is not valid: {cause}")
    pythons = fields.get("requires_python", "")
    try:
        SpecifierSet(pythons)
    except InvalidSpecifier:
        yield warning("install", "Requires-Python", f"`Requires-Python: {pythons}` is not valid, so pip ignores it")


def install_findings(wheel: Wheel, fields: RawMetadata) -> Iterator[Finding]:
    yield from _wheel_version(wheel)
    yield from _data_folders(wheel)
    yield from _scripts(wheel)
    yield from _requirements(wheel, fields)
