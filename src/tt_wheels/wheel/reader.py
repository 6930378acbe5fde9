"""Open a wheel, and refuse it if it is damaged, unsafe or different from its RECORD."""

import contextlib
import csv
import errno
import hashlib
import itertools
import lzma
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import deflate
from packaging.utils import canonicalize_name, parse_wheel_filename

from tt_wheels.elf.reader import is_host_elf
from tt_wheels.errors import BadInput, Failed
from tt_wheels.system.parallel import on_all_cores
from tt_wheels.wheel import record
from tt_wheels.wheel.archive import Member, Wheel, measure, read_chunks
from tt_wheels.wheel.names import original_name
from tt_wheels.wheel.zipio import CHUNK, UTF8_FLAG, Deflated, count_members, data_offsets

MAX_UNPACKED_BYTES = 32 * 10**9
MAX_MEMBERS = 500_000
_UNREADABLE_FLAGS = 0x61
"""Encrypted or patched data, which `zipfile` refuses with its own message."""
_AGAIN = "Build or download the wheel again."
_TOO_LARGE = "Check where the wheel came from, or split it."
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    deflate.DeflateError,
    struct.error,
    csv.Error,
)
_UNSUPPORTED = (EOFError, ValueError, RuntimeError, OverflowError)


@contextlib.contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        *_DAMAGE,
        *_UNSUPPORTED,
        FileNotFoundError,
        IsADirectoryError,
    ) as error:
        raise BadInput(f"{path} is not a readable wheel: {error}", _AGAIN) from None
    except OSError as error:
        # A seek to a negative offset gives EINVAL, and bz2 reports bad data with no number.
        if error.errno not in (errno.EINVAL, None):
            raise
        raise BadInput(f"{path} is not a readable wheel: an offset or a member is damaged", _AGAIN) from None


def _open_archive(path: Path, file: IO[bytes]) -> zipfile.ZipFile:
    original = original_name(path.name)
    if original != path.name:
        raise BadInput(
            f"{path} was renamed, as a browser does, and no installer takes it so", f"Rename it to {original}"
        )
    count = count_members(file)
    if count > MAX_MEMBERS:
        raise BadInput(f"{path} has {count:,} members; the limit is {MAX_MEMBERS:,}", _TOO_LARGE)
    return zipfile.ZipFile(file)


@contextlib.contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    with contextlib.ExitStack() as stack:
        with readable(path):
            file = stack.enter_context(path.open("rb"))
            archive = _open_archive(path, file)
            _, version, build, tags = parse_wheel_filename(path.name)
            wheel = Wheel(_project(path), version, tags, "".join(map(str, build)))
            stack.enter_context(wheel)
            _load_members(path, wheel, file, archive)
        yield wheel


def _project(path: Path) -> str:
    return path.name.partition("-")[0]


def _load_members(path: Path, wheel: Wheel, file: IO[bytes], archive: zipfile.ZipFile) -> None:
    infos = _entries(path, archive.infolist())
    wheel.dist_info = _dist_info(path, infos)
    offsets = data_offsets(file, archive)

    def load(name: str) -> Member:
        try:
            return _load(wheel, file, archive, infos[name], offsets[infos[name]])
        except (*_DAMAGE, ValueError) as error:
            raise zipfile.BadZipFile(f"{name} is damaged ({error})") from None

    wheel.members = dict(zip(infos, on_all_cores(load, list(infos)), strict=True))
    links = {name for name, info in infos.items() if stat.S_ISLNK(info.external_attr >> 16)}
    _resolve_links(path, wheel, links)
    _check_record(path, wheel, links)
    try:
        wheel.read(f"{wheel.dist_info}/WHEEL").decode()
    except UnicodeError as error:
        raise BadInput(f"{path}: WHEEL is not UTF-8 ({error})", _AGAIN) from None


def _member_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & UTF8_FLAG:  # Info-ZIP stores UTF-8 names without saying so
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return record.member_name(name)


def _entries(path: Path, infos: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    unpacked = sum(info.file_size for info in infos)
    if unpacked > MAX_UNPACKED_BYTES:
        raise BadInput(f"{path} unpacks to {unpacked:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}", _TOO_LARGE)
    entries = {}
    for info in infos:
        name = _member_name(info)
        if name.startswith("/") or name.split("/")[0] == ".." or name[1:3] == ":/":
            raise BadInput(f"{path}: the path of {info.filename} leaves the wheel", "Do not install it.")
        if info.filename.endswith(("/", "\\")):
            continue
        if name in entries:
            raise BadInput(f"{path} holds {name} twice", _AGAIN)
        entries[name] = info
    return entries


def _dist_info(path: Path, infos: dict[str, zipfile.ZipInfo]) -> str:
    project = _project(path)
    top_names = {name.partition("/")[0] for name in infos}
    found = sorted(name for name in top_names if name.endswith(".dist-info"))
    owners = [canonicalize_name(folder.rsplit("-", 2)[0]) for folder in found]
    if owners != [canonicalize_name(project)]:
        raise BadInput(f"{path} needs one .dist-info folder, for {project}, and has {found or 'none'}", _AGAIN)
    for required in ("METADATA", "WHEEL", "RECORD"):
        if f"{found[0]}/{required}" not in infos:
            raise BadInput(f"{path} has no {found[0]}/{required}", _AGAIN)
    return found[0]


def _load(wheel: Wheel, file: IO[bytes], archive: zipfile.ZipFile, info: zipfile.ZipInfo, offset: int) -> Member:
    executable = bool(info.external_attr >> 16 & 0o111)
    is_deflated = info.compress_type == zipfile.ZIP_DEFLATED and info.compress_size > 0
    if not is_deflated or info.flag_bits & _UNREADABLE_FLAGS:
        unpacked = wheel.scratch_file()
        with archive.open(info) as source, unpacked.open("wb") as copy:
            sha256, size, head = measure(read_chunks(source, CHUNK), copy)
        return Member(unpacked, sha256, size, executable, head)
    deflated = Deflated(file, offset, info.compress_size, info.file_size, info.CRC)
    rest = deflated.inflated()
    first = next(rest, b"")
    chunks = itertools.chain([first], rest)
    if is_host_elf(first):  # repair and audit read it as a file, so this saves inflating it twice
        unpacked = wheel.scratch_file()
        with unpacked.open("wb") as copy:
            sha256, size, head = measure(chunks, copy)
        wheel.unpacked[sha256] = unpacked
    else:
        sha256, size, head = measure(chunks)
    return Member(deflated, sha256, size, executable, head)


def _resolve_links(path: Path, wheel: Wheel, links: set[str]) -> None:
    """Replace each symlink by a copy of its target, because installers would write it as a text file."""
    targets = {}
    for name in links:
        targets[name] = posixpath.join(posixpath.dirname(name), wheel.read(name).decode())
    ends: dict[str, str] = {}
    for name in links:
        target = name
        chain = set()
        while target in links and target not in chain:
            chain.add(target)
            target = ends.get(target) or posixpath.normpath(targets[target])
        ends.update(dict.fromkeys(chain, target))
        if target in links or target not in wheel.members:
            raise BadInput(
                f"{path}: {name} is a symlink to {targets[name]}, which is no file of the wheel",
                "Ship the file itself.",
            )
        wheel.members[name] = wheel.members[target]


def _digest(member: Member, algorithm: str) -> bytes:
    if algorithm == "sha256":
        return bytes.fromhex(member.sha256)
    digest = hashlib.new(algorithm)
    for chunk in member.chunks():
        digest.update(chunk)
    return digest.digest()


def _check_record(path: Path, wheel: Wheel, links: set[str]) -> None:
    own_name = f"{wheel.dist_info}/RECORD"
    rows = record.parse(wheel.read(own_name))
    # Signatures do not survive an edit.
    for unlisted in (own_name, f"{own_name}.jws", f"{own_name}.p7s"):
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
        digest = _digest(member, algorithm)
        if not record.matches(stated, digest) or size not in ("", str(member.size)):
            raise refuse(f"has another hash or size for {name}")
    for name, (algorithm, _, _) in rows.items():
        if algorithm and name not in wheel.members:
            raise refuse(f"lists {name}, which is not in the wheel")


def read_metadata(path: Path) -> bytes:
    """Return the wheel's METADATA, without the cost of checking the other members."""
    with readable(path), path.open("rb") as file, _open_archive(path, file) as archive:
        infos = _entries(path, [info for info in archive.infolist() if ".dist-info" in info.filename])
        return archive.read(infos[f"{_dist_info(path, infos)}/METADATA"])


def write_shell(path: Path, target: Path) -> None:
    """Write a wheel of the same name that holds only the metadata."""
    dist_info = "-".join(path.name.split("-")[:2]) + ".dist-info"
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr(f"{dist_info}/METADATA", read_metadata(path))
        archive.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(f"{dist_info}/RECORD", "")
