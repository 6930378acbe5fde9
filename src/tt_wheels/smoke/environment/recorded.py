"""Compare what the installed packages' RECORD files say with the files that are there."""

import base64
import csv
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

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
