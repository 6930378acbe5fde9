"""List the files and modules that wheels put into site-packages, and compare them with the RECORD files."""

import base64
import csv
import functools
import hashlib
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.smoke.request import WheelUnderTest
from tt_wheels.system.files import files_under
from tt_wheels.wheel.binaries import installed_path

_MODULE = re.compile(r"([A-Za-z_]\w*)(\.py|(\.[\w-]+)?\.so)")
_PLAIN_LIBRARY = re.compile(r"(lib\w*|.*/\w+)\.so")
_DECLARES_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")
_COMMENT_OR_DOCSTRING = re.compile(rb'#[^\n]*|""".*?"""', re.DOTALL)
_STUB_LINE = re.compile(rb"pkgutil|pkg_resources|extend_path|declare_namespace|^\s*(try|except|pass)\b")
_NOT_FOR_IMPORT = ("test", "tests", "doc", "docs", "examples", "scripts", "benchmarks")
"""Folders that get into wheels by accident, and look like namespace packages."""


@functools.cache
def installed_files(path: Path) -> list[str]:
    """Return the files of a wheel, or of a package or module that is already installed."""
    if path.is_dir():
        return [f"{path.name}/{name}" for name in files_under(path)]
    if path.suffix != ".whl":
        return [path.name]
    with zipfile.ZipFile(path) as archive:
        return [installed_path(name) for name in archive.namelist()]


def modules_matching(wheel: Path, pattern: str) -> list[str]:
    found = []
    for file in installed_files(wheel):
        module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if file.endswith(".py") and fnmatchcase(module, pattern):
            found.append(module)
    return found


def is_namespace_stub(file: Path | zipfile.Path) -> bool:
    """Tell whether this is an `__init__.py` that only declares a namespace, as pkgutil and pkg_resources do."""
    if file.name != "__init__.py" or not file.is_file():
        return False
    code = file.read_bytes()
    if not _DECLARES_NAMESPACE.search(code):
        return False
    lines = _COMMENT_OR_DOCSTRING.sub(b"", code).splitlines()
    return all(_STUB_LINE.search(line) for line in lines if line.strip())


def _outermost_module(file: str, packages: set[str]) -> str | None:
    """Return the first package or module on the way to a file, below any namespace packages."""
    *folders, name = file.split("/")
    for depth, folder in enumerate(folders, start=1):
        if not folder.isidentifier():
            return None
        if "/".join(folders[:depth]) in packages:
            return ".".join(folders[:depth])
        if depth == 1 and folder in _NOT_FOR_IMPORT:
            return None
    match = _MODULE.fullmatch(name)
    if not match or _PLAIN_LIBRARY.fullmatch(file) or match[1] == "__main__":
        return None
    return ".".join([*folders, match[1]]).removesuffix(".__init__")


def _outermost_modules(wheel: Path, root: Path) -> list[str]:
    files = installed_files(wheel)
    packages = set()
    for file in files:
        folder, _, name = file.rpartition("/")
        if name == "__init__.py" and not is_namespace_stub(root / file):
            packages.add(folder)
    found = {_outermost_module(file, packages) for file in files}
    return sorted(filter(None, found))


def modules_to_import(wheel: WheelUnderTest, root: Path) -> list[str]:
    """Return the modules of a wheel that is installed in `root`. A glob that matches nothing is kept, and so fails."""
    if not wheel.imports:
        return _outermost_modules(wheel.path, root)
    modules = []
    for pattern in wheel.imports:
        modules += modules_matching(wheel.path, pattern) or [pattern]
    return modules


_NOT_CODE = re.compile(r"(?i)(readme|licen[cs]e|copying|notice|authors|changelog)(\.txt)?|.*\.(md|rst|pyc)")


@dataclass(frozen=True)
class Claim:
    """One package's row for a file."""

    project: str
    hash: str
    size: str


def claims_by_path(site_packages: Path) -> dict[str, list[Claim]]:
    claims = defaultdict(list)
    for record in sorted(site_packages.glob("*.dist-info/RECORD")):
        project = canonicalize_name(record.parent.name.partition("-")[0])
        for row in csv.reader(record.read_text(errors="replace").splitlines()):
            if len(row) == 3 and row[1]:
                claims[os.path.normpath(row[0])].append(Claim(project, row[1], row[2]))
    return claims


def _is_installed(claim: Claim, file: Path) -> bool:
    algorithm, _, expected = claim.hash.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed or not file.is_file():
        return False
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, algorithm).digest()
    return expected.rstrip("=") in (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())


def overwritten(site_packages: Path, ours: Collection[str]) -> dict[str, list[str]]:
    """Return each path at which one of our wheels and another wheel have different code, with those projects."""
    found = {}
    for path, claims in claims_by_path(site_packages).items():
        projects = sorted({claim.project for claim in claims})
        if len(projects) == 1 or not any(project in ours for project in projects):
            continue
        file = site_packages / path
        if _NOT_CODE.fullmatch(file.name) or len({claim.hash for claim in claims}) == 1:
            continue
        if not all(_is_installed(claim, file) for claim in claims):  # equal files can have hashes in other forms
            found[path] = projects
    return found
