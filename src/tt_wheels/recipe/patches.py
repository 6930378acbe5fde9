"""Read a patch file: its header, and the files that it touches."""

import codecs
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tt_wheels.errors import BadInput
from tt_wheels.recipe.diffs import Diff, parse_diff
from tt_wheels.recipe.headers import misplaced_headers, read_headers
from tt_wheels.system import git
from tt_wheels.system.process import Runner

SUFFIXES = (".patch", ".diff", ".py")
_DIFF_START = re.compile(rb"(?m)^(diff --git |--- .*\n\+\+\+ )")
_PROGRAM_START = re.compile(rb"(?m)^(import|from \S+ import|def) ")
_AGAIN = "Make it again with `git diff`."


@dataclass(frozen=True)
class Patch:
    path: Path
    content: bytes
    """The text without a byte-order mark or an editor's line ends."""
    diff: Diff | None
    """None for a .py patch."""
    files: tuple[str, ...]
    one_file_is_enough: bool
    versions: str
    optional: bool
    only_affects_build: bool
    build_without: tuple[str, ...]
    warnings: tuple[str, ...]
    pull: int | None = None
    """The pull request that it was taken from."""

    def __str__(self) -> str:
        if self.pull:
            return f"pull request {self.pull}"
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_program(self) -> bool:
        return self.diff is None


def _with_lf(text: bytes) -> bytes:
    """Undo an editor's conversion to CRLF. The first line tells: a diff of a CRLF file has CRs only in its hunks."""
    if text.partition(b"\n")[0].endswith(b"\r"):
        return text.replace(b"\r\n", b"\n")
    return text


def _head_and_body(path: Path) -> tuple[bytes, bytes]:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if not data.strip():
        raise BadInput(f"{path} is empty", "`git diff HEAD` also shows what is staged.")
    if path.suffix == ".py":
        start = _PROGRAM_START.search(data)
        wanted = "edit function"
    else:
        start = _DIFF_START.search(data)
        wanted = "unified diff"
    if not start:
        raise BadInput(
            f"{path} holds no {wanted} that can be read",
            "Save it as UTF-8 with LF or CRLF line ends; `git diff --no-color --output=FILE` writes a diff so.",
        )
    # The two parts often come from different editors.
    head = _with_lf(data[: start.start()])
    body = _with_lf(data[start.start() :])
    # Git would take these spaces for part of a name.
    body = re.sub(rb"(?m)^(--- .*?) +\n(\+\+\+ .*?) +$", rb"\1\n\2", body)
    if not body.endswith(b"\n"):
        body += b"\n"
    return head, body


def _read_diff(path: Path, content: bytes) -> Diff:
    diff = parse_diff(content)
    process = git.apply(Runner(), Path("/"), content, *diff.git_options, "--numstat", "-z")
    if not process.ok:
        raise BadInput(f"{path} is not a sound diff: {process.tail}", _AGAIN)
    rows = process.stdout.split("\0")[:-1]
    if len(rows) != len(diff.files):
        raise BadInput(f"{path} is not a sound diff: it names {len(diff.files)} files, and changes {len(rows)}", _AGAIN)
    for file, row in zip(diff.files, rows, strict=True):
        file.name = row.split("\t", 2)[2]
    return diff


def _files_of(path: Path, diff: Diff | None, headers: dict[str, str]) -> tuple[str, ...]:
    if "File" in headers and "Any-Of" in headers:
        raise BadInput(f"{path} has both `File:` and `Any-Of:`", "Keep one, or make two patches of it.")
    if diff:
        names = [file.name for file in diff.files] + [file.old_name for file in diff.files]
    else:
        names = headers.get("File", headers.get("Any-Of", "")).split()
    if not names or any(map(_leaves_the_source, names)):
        raise BadInput(f"{path} must name files inside the source", "A .py patch names its own with `File: PATH`.")
    return tuple(dict.fromkeys(names))


def _leaves_the_source(name: str) -> bool:
    return name.startswith("/") or ".." in name.split("/") or "\0" in name


def _versions_of(path: Path, headers: dict[str, str]) -> str:
    versions = headers.get("Versions", "")
    try:
        SpecifierSet(versions)
    except InvalidSpecifier as error:
        raise BadInput(f"{path}: {error}", "Write a range such as `Versions: >=0.24,<0.30`.") from None
    return versions


def read_patch(path: Path) -> Patch:
    if path.suffix not in SUFFIXES:
        raise BadInput(f"{path} is not named as a patch", f"End its name in {', '.join(SUFFIXES)}, or move it.")
    head, body = _head_and_body(path)
    headers, warnings = read_headers(head.decode(errors="replace"))
    warnings += misplaced_headers(body.decode(errors="replace").split("\n"))
    diff = None
    if path.suffix != ".py":
        diff = _read_diff(path, head + body)
        for key in sorted(headers.keys() & {"File", "Any-Of"}):
            warnings.append(f"`{key}:` is only for a .py patch; a diff names its own files")
    return Patch(
        path=path,
        content=head + body,
        diff=diff,
        files=_files_of(path, diff, headers),
        one_file_is_enough="Any-Of" in headers,
        versions=_versions_of(path, headers),
        optional=headers.get("Optional", "").lower() in ("yes", "true"),
        only_affects_build=headers.get("Affects", "").lower() == "build",
        build_without=tuple(headers.get("Build-Without", "").replace(",", " ").split()),
        warnings=tuple(f"{path}: {warning}" for warning in warnings),
    )


def patch_of_pull(path: Path, content: bytes, number: int) -> Patch:
    diff = _read_diff(path, content)
    return Patch(
        path=path,
        content=content,
        diff=diff,
        files=_files_of(path, diff, {}),
        one_file_is_enough=False,
        versions="",
        optional=False,
        only_affects_build=False,
        build_without=(),
        warnings=(),
        pull=number,
    )
