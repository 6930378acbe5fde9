"""SFPI, the kernel compiler: the release that a ttnn wheel needs, and the release that a set or a host has."""

import functools
import platform
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.errors import MissingOnHost
from tt_wheels.recipe.named import shell_variables
from tt_wheels.records import Diagnosis
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent.cards import Host

COMPILER = "compiler/bin/riscv-tt-elf-g++"
SYSTEM_FOLDER = "opt/tenstorrent/sfpi"
VENV_FOLDER = "ttnn/runtime/sfpi"
VERSION_FILE = "ttnn/tt_metal/sfpi-version"
_DOES_NOT_START = "a compiler that does not start"
_AS_A_WHEEL = "build with `--with tt-sfpi`, which needs no root"
_BUILD_THE_WHEEL = "tt-wheels build --with tt-sfpi  # add your other options; it needs no root"
_HEADERS = "compiler/riscv-tt-elf/include/c++"
_HEADERS_OF_CHIP = {"Blackhole": "bh-ilp32", "Wormhole": "wh-ilp32"}


@dataclass(frozen=True)
class _Package:
    family: str
    suffix: str
    installer: str


ARCHIVE = _Package("debian", "txz", "tar -xf")
_DEB = _Package("debian", "deb", "apt-get install")
_RPM = _Package("fedora", "rpm", "dnf install")
_PACKAGES = {"debian": _DEB, "ubuntu": _DEB, "fedora": _RPM, "rhel": _RPM}


@dataclass(frozen=True)
class Needed:
    version: str
    build: str
    variables: dict[str, str]
    """Every variable of the version file."""
    is_bundled: bool
    """The set holds SFPI, in ttnn itself or as tt-sfpi."""

    @property
    def repository(self) -> str:
        return self.variables.get("sfpi_repo", "https://github.com/tenstorrent/sfpi")

    @property
    def url(self) -> str:
        """The URL of the Debian package."""
        return self.url_of(_DEB)

    @property
    def sha256(self) -> str | None:
        """The hash of the Debian package."""
        return self.sha256_of(_DEB)

    def url_of(self, package: _Package) -> str:
        # `sfpi_base` has no part in this: it names the earlier release that SFPI's own build starts from.
        file = f"sfpi_{self.version}_{platform.machine()}_{package.family}.{package.suffix}"
        return f"{self.repository}/releases/download/{self.version}/{file}"

    def sha256_of(self, package: _Package) -> str | None:
        """Return the package's hash, or None if the release has no such package."""
        return self.variables.get(f"sfpi_{platform.machine()}_{package.family}_{package.suffix}_hash")


def needed_by(wheels: Iterable[Path]) -> Needed | None:
    """Return the SFPI that the ttnn among these wheels or installed packages names."""
    needed = None
    has_own_wheel = False
    for wheel in wheels:
        if wheel.name == "ttnn" and wheel.is_dir():
            needed = _read(wheel.parent)
        elif wheel.name.startswith("ttnn-") and zipfile.is_zipfile(wheel):
            needed = _read_wheel(wheel)
        elif wheel.name.startswith("tt_sfpi-"):  # a build lets no other release than ttnn's into the set
            has_own_wheel = True
    if needed and has_own_wheel:
        return replace(needed, is_bundled=True)
    return needed


@functools.cache
def _read_wheel(wheel: Path) -> Needed | None:
    with zipfile.ZipFile(wheel) as archive:
        return _read(zipfile.Path(archive))


def _read(root: Path | zipfile.Path) -> Needed | None:
    if not (root / VERSION_FILE).exists():
        return None
    variables = shell_variables((root / VERSION_FILE).read_bytes())
    version = variables.get("sfpi_version")
    if not version:
        return None
    is_bundled = (root / f"{VENV_FOLDER}/{COMPILER}").exists()
    return Needed(version, variables.get("sfpi_build", ""), variables, is_bundled)


def version_in(folder: Path) -> str | None:
    """Return the version of the SFPI in a folder, or None if it has no compiler."""
    compiler = folder / COMPILER
    if not compiler.is_file():
        return None
    try:
        banner = Runner().run([compiler, "--version"], check=False, timeout=20).stdout
    except (OSError, MissingOnHost):
        return _DOES_NOT_START
    found = re.search(r"sfpi:([\w.-]+)", banner)
    if not found:
        return "an unknown version"
    return found[1]


def installed_version(root: Path) -> str | None:
    return version_in(root / SYSTEM_FOLDER)


def folder_for(site_packages: Path, root: Path = Path("/")) -> Path | None:
    """Return the SFPI that the ttnn in `site_packages` takes, whatever its version."""
    for folder in (site_packages / VENV_FOLDER, root / SYSTEM_FOLDER):
        if (folder / COMPILER).is_file():
            return folder
    return None


def _package_for(root: Path) -> _Package | None:
    """Return the kind of package for the host's distribution, which is Debian's if the host does not say."""
    release = root / "etc/os-release"
    if not release.is_file():
        return _DEB
    for names in re.findall(r"(?m)^ID(?:_LIKE)?=(.*)", release.read_text(errors="replace")):
        for name in re.findall(r"\w+", names):
            if name in _PACKAGES:
                return _PACKAGES[name]
    return None


def _ways_to_get(needed: Needed, root: Path) -> str:
    package = _package_for(root)
    if not package or not needed.sha256_of(package):
        return f"{_BUILD_THE_WHEEL}; {needed.repository} has no package of {needed.version} for this system"
    url = needed.url_of(package)
    file = url.rpartition("/")[2]
    return f"{_BUILD_THE_WHEEL}. Or run: curl -LO {url} && sudo {package.installer} ./{file}"


def other_release(needed: Needed, installed: str) -> str:
    """Describe an SFPI that is not ttnn's own. ttnn checks no version, and other programs may rely on this copy."""
    return (
        f"ttnn names SFPI {needed.version}, and will use the {installed} that is installed; "
        f"for its own, {_AS_A_WHEEL} and leaves the system's alone"
    )


def _header_folders(wheels: Iterable[Path], root: Path) -> set[str]:
    """Return the names of the folders among the C++ headers of the SFPI that ttnn would take."""
    folder = root / SYSTEM_FOLDER
    for wheel in wheels:
        if wheel.name == "ttnn" and wheel.is_dir():
            folder = folder_for(wheel.parent, root) or folder
        elif wheel.name.startswith(("ttnn-", "tt_sfpi-")) and zipfile.is_zipfile(wheel):
            with zipfile.ZipFile(wheel) as archive:
                names = "\n".join(archive.namelist())
            if f"{VENV_FOLDER}/{COMPILER}" in names:
                return set(re.findall(rf"{re.escape(_HEADERS)}/[^/]+/riscv-tt-elf/([^/\n]+)/", names))
    return {path.name for path in folder.glob(f"{_HEADERS}/*/riscv-tt-elf/*")}


def _chips_without_headers(wheels: Iterable[Path], root: Path) -> list[str]:
    folders = _header_folders(wheels, root)
    if folders.isdisjoint(_HEADERS_OF_CHIP.values()):  # a release with another layout is not judged
        return []
    return sorted(chip for chip in Host(root).visible_architectures() if _HEADERS_OF_CHIP[chip] not in folders)


def diagnose(wheels: Iterable[Path], root: Path) -> Diagnosis:
    wheels = list(wheels)
    needed = needed_by(wheels)
    installed = installed_version(root)
    unsupported = _chips_without_headers(wheels, root)
    fix = None
    if unsupported:
        found = f"this SFPI has no headers for {' or '.join(unsupported)}; ttnn needs a whole release"
        fix = _BUILD_THE_WHEEL
    elif not needed:
        found = f"{installed or 'none'}; there is no ttnn wheel to compare it with"
        if not installed:
            fix = f"{_BUILD_THE_WHEEL}. Or build ttnn, and ask again for a system package"
    elif needed.is_bundled:
        found = f"{needed.version}, which comes with the wheels"
    elif installed == needed.version:
        found = needed.version
    elif installed == _DOES_NOT_START or not installed:
        found = f"ttnn needs SFPI {needed.version}, and /{SYSTEM_FOLDER} has {installed or 'none'}"
        fix = _ways_to_get(needed, root)
    else:
        found = other_release(needed, installed)
    return Diagnosis(purpose="device", name="SFPI", found=found, mend=fix)
