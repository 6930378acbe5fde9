"""Find which package a vendored library came from, and its licence text.

whichprovides is not used: it searches dpkg's lists once for each file, and only by the resolved
path, so it misses every library that a package names under /lib.
"""

import contextlib
import os
import platform
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tt_wheels.system.process import Runner

_LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice", re.I)


@dataclass(frozen=True)
class Provenance:
    package: str | None
    version: str | None
    texts: list[Path]
    purl: str | None = None
    """The package URL, which vulnerability scanners match on."""


def _purl(kind: str, package: str, version: str) -> str | None:
    try:
        distribution = platform.freedesktop_os_release()["ID"]
    except OSError:
        return None
    qualifiers = ""
    if kind == "rpm" and ":" in version:  # only a deb's epoch is part of its version
        epoch, version = version.split(":", 1)
        qualifiers = f"?epoch={epoch}"
    return f"pkg:{kind}/{quote(distribution)}/{quote(package)}@{quote(version, safe=':')}{qualifiers}"


def _output(*command: str | Path) -> str:
    if not shutil.which(str(command[0])):
        return ""
    return Runner().run(command, check=False).stdout


def _readable(names: Iterable[str | Path]) -> list[Path]:
    return [Path(name) for name in names if os.access(name, os.R_OK) and Path(name).is_file()]


def _debian_texts(package: str) -> list[Path]:
    """Return the package's copyright file, and the common licences that it refers to."""
    copyright_file = Path("/usr/share/doc", package, "copyright")
    if not _readable([copyright_file]):
        return []
    text = copyright_file.read_text(errors="replace")
    common = set(re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text))
    return [copyright_file, *_readable(sorted(common))]


def _from_dpkg(libraries: Sequence[Path]) -> dict[Path, Provenance]:
    # dpkg knows a file by the side of the /usr merge that its package named.
    spellings = {}
    for path in libraries:
        if path.parts[1] in ("usr", "lib", "lib64", "opt"):
            spellings[str(path)] = path
            spellings[str(path).removeprefix("/usr")] = path
    if not spellings:
        return {}
    found = {}
    listing = _output("dpkg-query", "--search", *spellings)
    for owner, file in re.findall(r"(?m)^(\S+): (/.*)$", listing):
        if file in spellings:
            package = owner.partition(":")[0]
            version = _output("dpkg-query", "--show", "--showformat=${Version}", owner)
            found[spellings[file]] = Provenance(
                package, version, _debian_texts(package), _purl("deb", package, version)
            )
    return found


def _from_rpm(library: Path) -> Provenance | None:
    answer = _output("rpm", "-qf", "--queryformat=%{NAME}\t%{EVR}\n", library)
    owner = re.match(r"(\S+)\t(\S+)", answer)
    if not owner:
        return None
    package, version = owner.groups()
    listing = _output("rpm", "-q", "--licensefiles", package)
    return Provenance(package, version, _readable(listing.splitlines()), _purl("rpm", package, version))


def _cmake_sources(build_folder: Path, project: str) -> list[Path]:
    """Return the source folder of a project, if CMake has built it in this folder."""
    for cache in _readable([build_folder / "CMakeCache.txt"]):
        found = re.search(
            rf"(?im)^(lib)?{re.escape(project)}_SOURCE_DIR:STATIC=(.+)", cache.read_text(errors="replace")
        )
        if found:
            return [Path(found[2])]
    return []


def _from_prefix(library: Path) -> Provenance:
    """Return the licence texts in the library's own prefix or source. A licence further up is another project's."""
    stem = library.name.partition(".")[0]
    prefix = library.parent.parent
    folders = [library.parent, *_cmake_sources(prefix, stem.removeprefix("lib"))]
    if library.parent.name in ("lib", "lib64"):
        folders.append(prefix)
    for shared in (prefix / "share/licenses", prefix / "share/doc"):
        folders += [shared / stem, shared / stem.removeprefix("lib")]
    texts = []
    for folder in folders:
        with contextlib.suppress(OSError):  # the folder is missing, or may not be read
            texts += _readable(file for file in sorted(folder.iterdir()) if _LICENCE_NAME.match(file.name))
    return Provenance(None, None, texts)


def trace(libraries: Sequence[Path]) -> dict[Path, Provenance]:
    from_dpkg = _from_dpkg(libraries)
    found = {}
    for path in libraries:
        found[path] = from_dpkg.get(path) or _from_rpm(path) or _from_prefix(path)
    return found
