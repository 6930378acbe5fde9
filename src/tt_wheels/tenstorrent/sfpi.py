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

COMPILER = "compiler/bin/riscv-tt-elf-g++"
SYSTEM_FOLDER = "opt/tenstorrent/sfpi"
VENV_FOLDER = "ttnn/runtime/sfpi"
VERSION_FILE = "ttnn/tt_metal/sfpi-version"
_DOES_NOT_START = "a compiler that does not start"
_AS_A_WHEEL = "build with `--with tt-sfpi`, which needs no root"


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
        return f"{_AS_A_WHEEL}; {needed.repository} has no package of {needed.version} for this system"
    url = needed.url_of(package)
    file = url.rpartition("/")[2]
    return f"{_AS_A_WHEEL}, or run: curl -LO {url} && sudo {package.installer} ./{file}"


def other_release(needed: Needed, installed: str) -> str:
    """Describe an SFPI that is not ttnn's own. ttnn checks no version, and other programs may rely on this copy."""
    return (
        f"ttnn names SFPI {needed.version}, and will use the {installed} that is installed; "
        f"for its own, {_AS_A_WHEEL} and leaves the system's alone"
    )


def diagnose(wheels: Iterable[Path], root: Path) -> Diagnosis:
    needed = needed_by(wheels)
    installed = installed_version(root)
    fix = None
    if not needed:
        found = f"{installed or 'none'}; there is no ttnn wheel to compare it with"
        if not installed:
            fix = f"{_AS_A_WHEEL}, or run `tt-wheels build ttnn` and ask again for the system's package"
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
