"""SFPI, the kernel compiler: the version that a ttnn wheel needs, and the one that a host has."""

import functools
import platform
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.host.process import Runner

COMPILER = "compiler/bin/riscv-tt-elf-g++"
SYSTEM_FOLDER = "opt/tenstorrent/sfpi"
VERSION_FILE = "ttnn/tt_metal/sfpi-version"


@dataclass(frozen=True)
class Needed:
    version: str
    build: str
    url: str
    sha256: str | None
    is_bundled: bool

    @property
    def install(self) -> str:
        return f"curl -LO {self.url} && sudo apt-get install ./{self.url.rpartition('/')[2]}"


def needed_by(wheels: Iterable[Path]) -> Needed | None:
    wheel = next((path for path in wheels if path.name.startswith("ttnn-") and zipfile.is_zipfile(path)), None)
    return _read(wheel) if wheel else None


@functools.cache
def _read(wheel: Path) -> Needed | None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        text = archive.read(VERSION_FILE).decode(errors="replace") if VERSION_FILE in names else ""
    # The values end up in commands, so only plain words are taken.
    values = dict(re.findall(r"(?m)^sfpi_(\w+)=['\"]?([\w./:+-]*)['\"]?\s*$", text))
    if not (version := values.get("version")):
        return None
    system = f"{platform.machine()}_debian"
    repository = values.get("repo", "https://github.com/tenstorrent/sfpi")
    url = f"{repository}/releases/download/{version}/sfpi_{version}_{system}.deb"
    is_bundled = f"ttnn/runtime/sfpi/{COMPILER}" in names
    return Needed(version, values.get("build", ""), url, values.get(f"{system}_deb_hash"), is_bundled)


def installed_version(root: Path) -> str | None:
    compiler = root / SYSTEM_FOLDER / COMPILER
    if not compiler.is_file():
        return None
    found = re.search(r"sfpi:([\w.-]+)", Runner().run([compiler, "--version"], check=False, timeout=20).stdout)
    return found[1] if found else "an unknown version"


def lack(needed: Needed, root: Path) -> str | None:
    have = installed_version(root)
    if needed.is_bundled or have == needed.version:
        return None
    return f"ttnn needs SFPI {needed.version}, and /{SYSTEM_FOLDER} has {have or 'none'}"
