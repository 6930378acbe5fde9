"""Open a wheel, and refuse one that is broken, unsafe or not what its RECORD says."""

import contextlib
import csv
import hashlib
import itertools
import lzma
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import deflate
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from tt_wheels.errors import BadInput, Failed
from tt_wheels.wheel import record
from tt_wheels.wheel.archive import Member, Wheel, measure
from tt_wheels.wheel.elf import is_host_elf
from tt_wheels.wheel.zipio import CHUNK, Deflated

MAX_UNPACKED_BYTES = 32 * 10**9
MAX_MEMBERS = 500_000
_AGAIN = "Build or download the wheel again."
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, deflate.DeflateError, struct.error, csv.Error)
_UNSUPPORTED = (EOFError, UnicodeError, RuntimeError, OverflowError)


@contextlib.contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, *_UNSUPPORTED, InvalidWheelFilename, FileNotFoundError, IsADirectoryError) as error:
        raise BadInput(f"{path} is not a readable wheel: {error}", _AGAIN) from None


@contextlib.contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    with contextlib.ExitStack() as stack:
        with readable(path):
            file = stack.enter_context(path.open("rb"))
            archive = zipfile.ZipFile(file)
            _, version, build, tags = parse_wheel_filename(path.name)
            wheel = stack.enter_context(Wheel(path.name.split("-")[0], version, tags, "".join(map(str, build))))
            infos = _entries(path, archive)
            wheel.dist_info = _dist_info(path, wheel.name, infos)
            for name, info in infos.items():
                try:
                    wheel.members[name] = _load(wheel, file, archive, info)
                except (*_DAMAGE, ValueError) as error:
                    raise zipfile.BadZipFile(f"{name} is damaged ({error})") from None
            links = {name for name, info in infos.items() if stat.S_ISLNK(info.external_attr >> 16)}
            _resolve_links(path, wheel, links)
            _check_record(path, wheel, links)
        yield wheel


def _entries(path: Path, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    infos = archive.infolist()
    unpacked = sum(info.file_size for info in infos)
    if len(infos) > MAX_MEMBERS or unpacked > MAX_UNPACKED_BYTES:
        raise BadInput(
            f"{path} unpacks to {len(infos):,} members and {unpacked:,} bytes; "
            f"the limits are {MAX_MEMBERS:,} and {MAX_UNPACKED_BYTES:,}",
            "Check where the wheel came from, or split it.",
        )
    entries = {}
    for info in infos:
        name = info.filename
        if not info.flag_bits & 0x800:  # Info-ZIP stores UTF-8 names without saying so
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        name = record.member_name(name)
        if name.startswith("/") or name.split("/")[0] == ".." or name[1:3] == ":/":
            raise BadInput(f"{path}: the path of {info.filename} leaves the wheel", "Do not install it.")
        if info.filename.endswith(("/", "\\")):
            continue
        if name in entries:
            raise BadInput(f"{path} holds {name} twice", _AGAIN)
        entries[name] = info
    return entries


def _dist_info(path: Path, project: str, infos: dict[str, zipfile.ZipInfo]) -> str:
    found = sorted({top for name in infos if (top := name.split("/")[0]).endswith(".dist-info")})
    if len(found) != 1 or canonicalize_name(found[0].rsplit("-", 2)[0]) != canonicalize_name(project):
        raise BadInput(f"{path} needs one .dist-info folder, for {project}, and has {found or 'none'}", _AGAIN)
    for required in ("METADATA", "WHEEL", "RECORD"):
        if f"{found[0]}/{required}" not in infos:
            raise BadInput(f"{path} has no {found[0]}/{required}", _AGAIN)
    return found[0]


def _load(wheel: Wheel, file: IO[bytes], archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Member:
    executable = bool(info.external_attr >> 16 & 0o111)
    if info.compress_type != zipfile.ZIP_DEFLATED or info.flag_bits & 1 or not info.compress_size:
        unpacked = wheel.scratch_file()
        with archive.open(info) as source, unpacked.open("wb") as copy:
            sha256, size, head = measure(iter(lambda: source.read(CHUNK), b""), copy)
        return Member(unpacked, sha256, size, executable, head)
    deflated = Deflated.locate(file, info)
    rest = deflated.inflated()
    chunks = itertools.chain([first := next(rest, b"")], rest)
    if is_host_elf(first):  # it will be wanted as a file, so keep it while it is inflated
        unpacked = wheel.scratch_file()
        with unpacked.open("wb") as copy:
            sha256, size, head = measure(chunks, copy)
        wheel.unpacked[sha256] = unpacked
    else:
        sha256, size, head = measure(chunks)
    return Member(deflated, sha256, size, executable, head)


def _resolve_links(path: Path, wheel: Wheel, links: set[str]) -> None:
    """Installers write a symlink as a text file, so each becomes a copy of its target."""
    targets = {name: posixpath.join(posixpath.dirname(name), wheel.read(name).decode()) for name in links}
    for name in links:
        target = name
        for _ in links:
            target = posixpath.normpath(targets.get(target, target))
        if target in links or target not in wheel.members:
            raise BadInput(
                f"{path}: {name} is a symlink to {targets[name]}, which is no file of the wheel",
                "Ship the file itself.",
            )
        wheel.members[name] = replace(wheel.members[target])


def _check_record(path: Path, wheel: Wheel, links: set[str]) -> None:
    own_name = f"{wheel.dist_info}/RECORD"
    rows = record.parse(wheel.read(own_name))
    for unlisted in (own_name, f"{own_name}.jws", f"{own_name}.p7s"):  # signatures do not survive an edit
        wheel.members.pop(unlisted, None)
        rows.pop(unlisted, None)

    def refuse(cause: str) -> Failed:
        return Failed(f"{path}: RECORD {cause}", f"The wheel was changed after it was built. {_AGAIN}")

    for name, member in wheel.members.items():
        if name in links:
            continue
        if name not in rows:
            raise refuse(f"does not list {name}")
        algorithm, stated, size = rows[name]
        if algorithm not in record.ALGORITHMS:
            raise refuse(f"has no hash of sha256 or better for {name}")
        digest = bytes.fromhex(member.sha256)
        if algorithm != "sha256":
            other = hashlib.new(algorithm)
            for chunk in member.chunks():
                other.update(chunk)
            digest = other.digest()
        if not record.matches(stated, digest) or size not in ("", str(member.size)):
            raise refuse(f"has another hash or size for {name}")
    for name, (algorithm, _, _) in rows.items():
        if algorithm and name not in wheel.members:
            raise refuse(f"lists {name}, which is not in the wheel")


def read_metadata(path: Path) -> bytes:
    """METADATA alone, without the cost of checking the rest."""
    with readable(path), zipfile.ZipFile(path) as archive:
        infos = _entries(path, archive)
        return archive.read(infos[_dist_info(path, path.name.split("-")[0], infos) + "/METADATA"])


def write_shell(path: Path, target: Path) -> None:
    """A wheel of the same name that holds only the metadata."""
    dist_info = "-".join(path.name.split("-")[:2]) + ".dist-info"
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr(f"{dist_info}/METADATA", read_metadata(path))
        archive.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(f"{dist_info}/RECORD", "")
