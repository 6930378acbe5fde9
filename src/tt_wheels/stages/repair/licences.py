"""Find which package a vendored library came from, and its licence text."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.host.process import Runner

_LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice", re.I)


@dataclass(frozen=True)
class Provenance:
    package: str | None
    version: str | None
    texts: list[Path]


def _output(*command: str | Path) -> str:
    return Runner().run(command, check=False).stdout if shutil.which(str(command[0])) else ""


def _from_dpkg(libraries: Sequence[Path]) -> dict[Path, Provenance]:
    # dpkg knows a file by the side of the /usr merge that its package named.
    system = [path for path in libraries if path.parts[1] in ("usr", "lib", "lib64", "opt")]
    spellings = {s: path for path in system for s in (str(path), str(path).removeprefix("/usr"))}
    found = {}
    listing = _output("dpkg-query", "--search", *spellings) if spellings else ""
    for owner, file in re.findall(r"(?m)^(\S+): (/.*)$", listing):
        package = owner.partition(":")[0]
        texts = [Path("/usr/share/doc", package, "copyright")]
        if texts[0].is_file():
            shared = re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", texts[0].read_text(errors="replace"))
            texts += map(Path, sorted(set(shared)))
        if file in spellings:
            version = _output("dpkg-query", "--show", "--showformat=${Version}", owner)
            found[spellings[file]] = Provenance(package, version, list(filter(Path.is_file, texts)))
    return found


def _from_rpm(library: Path) -> Provenance | None:
    owner = re.match(r"(\S+)\t(\S+)", _output("rpm", "-qf", "--queryformat=%{NAME}\t%{EVR}\n", library))
    if not owner:
        return None
    texts = map(Path, _output("rpm", "-q", "--licensefiles", owner[1]).splitlines())
    return Provenance(owner[1], owner[2], list(filter(Path.is_file, texts)))


def _from_prefix(library: Path) -> Provenance:
    """Look no further up than the library's own prefix: a licence above it is another project's."""
    stem = library.name.partition(".")[0]
    prefix = library.parent.parent
    folders = [library.parent, prefix] if library.parent.name in ("lib", "lib64") else [library.parent]
    folders += [
        prefix / "share" / kind / name for kind in ("licenses", "doc") for name in (stem, stem.removeprefix("lib"))
    ]
    texts = [p for folder in folders for p in sorted(folder.glob("*")) if _LICENCE_NAME.match(p.name) and p.is_file()]
    return Provenance(None, None, texts)


def trace(libraries: Sequence[Path]) -> dict[Path, Provenance]:
    packaged = _from_dpkg(libraries)
    return {path: packaged.get(path) or _from_rpm(path) or _from_prefix(path) for path in libraries}
