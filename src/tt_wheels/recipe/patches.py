"""Read a patch file: its header, and the files that it touches."""

import codecs
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tt_wheels.errors import BadInput
from tt_wheels.host import git
from tt_wheels.host.process import Runner

SUFFIXES = (".patch", ".diff", ".py")
_DIFF_START = re.compile(rb"(?m)^(diff --git |--- .*\n\+\+\+ )")
_HEADER = re.compile(
    r'(?mi)^(?:#\s*|""")?(File|Any-Of|Versions|Optional|Affects|Build-Without):[ \t]*(.*?)(?:""")?\s*$'
)


@dataclass(frozen=True)
class Patch:
    path: Path
    content: bytes
    """As a clean file would hold it."""
    files: tuple[str, ...]
    one_file_is_enough: bool
    versions: str
    optional: bool
    only_affects_build: bool
    build_without: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_program(self) -> bool:
        return self.path.suffix == ".py"


def _cleaned(data: bytes) -> bytes:
    data = data.removeprefix(codecs.BOM_UTF8)
    # A diff of a CRLF file has CRs in its hunks alone. One whose first line has a CR was converted whole.
    if data.partition(b"\n")[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    data = re.sub(rb"(?m)^(--- .*?) +\n(\+\+\+ .*?) +$", rb"\1\n\2", data)  # git would take them for part of a name
    return data if data.endswith(b"\n") else data + b"\n"


def _files_of_diff(path: Path, content: bytes) -> list[str]:
    process = git.apply(Runner(), Path("/"), content, "--numstat", "-z")
    if not process.ok:
        raise BadInput(f"{path} is not a sound diff: {process.tail}", "Make it again with `git diff`.")
    renamed = [name.decode() for name in re.findall(rb"(?m)^rename from (.*)$", content)]
    return [row.split("\t", 2)[2] for row in process.stdout.split("\0") if row] + renamed


def read_patch(path: Path) -> Patch:
    if path.suffix not in SUFFIXES:
        raise BadInput(f"{path} is not named as a patch", f"End its name in {', '.join(SUFFIXES)}, or move it.")
    content = _cleaned(path.read_bytes())
    if not content.strip():
        raise BadInput(f"{path} is empty", "`git diff HEAD` also shows what is staged.")
    start = (
        re.search(rb"(?m)^(import|from \S+ import|def) ", content)
        if path.suffix == ".py"
        else _DIFF_START.search(content)
    )
    if not start:
        raise BadInput(
            f"{path} holds no {'edit function' if path.suffix == '.py' else 'unified diff'} that can be read",
            "Save it as UTF-8 with LF or CRLF line ends; `git diff --no-color --output=FILE` writes a diff so.",
        )
    header = {key.lower(): value for key, value in _HEADER.findall(content[: start.start()].decode(errors="replace"))}
    if "file" in header and "any-of" in header:
        raise BadInput(f"{path} has both `File:` and `Any-Of:`", "Keep one, or make two patches of it.")
    if path.suffix == ".py":
        files = header.get("file", header.get("any-of", "")).split()
    else:
        files = _files_of_diff(path, content)
    if not files or any(name.startswith("/") or ".." in name.split("/") for name in files):
        raise BadInput(f"{path} must name files inside the source", "A .py patch names its own with `File: PATH`.")
    try:
        SpecifierSet(header.get("versions", ""))
    except InvalidSpecifier as error:
        raise BadInput(f"{path}: {error}", "Write a range such as `Versions: >=0.24,<0.30`.") from None
    return Patch(
        path,
        content,
        tuple(dict.fromkeys(files)),
        one_file_is_enough="any-of" in header,
        versions=header.get("versions", ""),
        optional=header.get("optional", "").lower() in ("yes", "true"),
        only_affects_build=header.get("affects", "").lower() == "build",
        build_without=tuple(header.get("build-without", "").replace(",", " ").split()),
    )
