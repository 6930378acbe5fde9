"""SFPI, the kernel compiler: the version that a ttnn wheel needs, and the one that a host has."""

import functools
import platform
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.host.process import Runner
from tt_wheels.records import Diagnosis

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
    """The wheels may also be packages that are already installed."""
    for wheel in wheels:
        if wheel.name == "ttnn" and wheel.is_dir():
            return _read(wheel.parent)
        if wheel.name.startswith("ttnn-") and zipfile.is_zipfile(wheel):
            return _read_wheel(wheel)
    return None


@functools.cache
def _read_wheel(wheel: Path) -> Needed | None:
    with zipfile.ZipFile(wheel) as archive:
        return _read(zipfile.Path(archive))


def _read(root: Path | zipfile.Path) -> Needed | None:
    if not (root / VERSION_FILE).exists():
        return None
    text = (root / VERSION_FILE).read_bytes().decode(errors="replace")
    # The values end up in commands, so only plain words are taken.
    values = dict(re.findall(r"(?m)^sfpi_(\w+)=['\"]?([\w./:+-]*)['\"]?\s*$", text))
    version = values.get("version")
    if not version:
        return None
    system = f"{platform.machine()}_debian"
    repository = values.get("repo", "https://github.com/tenstorrent/sfpi")
    url = f"{repository}/releases/download/{version}/sfpi_{version}_{system}.deb"
    is_bundled = (root / f"ttnn/runtime/sfpi/{COMPILER}").exists()
    return Needed(version, values.get("build", ""), url, values.get(f"{system}_deb_hash"), is_bundled)


def installed_version(root: Path) -> str | None:
    compiler = root / SYSTEM_FOLDER / COMPILER
    if not compiler.is_file():
        return None
    banner = Runner().run([compiler, "--version"], check=False, timeout=20).stdout
    found = re.search(r"sfpi:([\w.-]+)", banner)
    if not found:
        return "an unknown version"
    return found[1]


def diagnose(wheels: Iterable[Path], root: Path) -> Diagnosis:
    needed = needed_by(wheels)
    installed = installed_version(root)
    fix = None
    if not needed:
        found = f"{installed or 'none'}; there is no ttnn wheel to compare it with"
        if not installed:
            fix = "run `tt-wheels build ttnn`, which prints the download"
    elif needed.is_bundled or installed == needed.version:
        found = needed.version
    else:
        found = f"ttnn needs SFPI {needed.version}, and /{SYSTEM_FOLDER} has {installed or 'none'}"
        fix = needed.install
    return Diagnosis(purpose="device", name="SFPI", found=found, mend=fix)
