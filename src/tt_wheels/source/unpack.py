"""Unpack a source archive: a tar file, compressed or not, or a zip file."""

import calendar
import lzma
import os
import stat
import sys
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from tt_wheels.errors import BadInput
from tt_wheels.source.omissions import printable

if TYPE_CHECKING or sys.version_info >= (3, 11, 4):
    import tarfile
else:
    from backports import tarfile

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_FROM_MACOS = ("._", "__MACOSX", ".DS_Store")


def _unpack_tar(archive: Path, folder: Path) -> list[str]:
    """Unpack the links last. Until then a member's name alone shows where it lands, with no slow look at the disk."""
    links = []
    outward_links = []

    def file_or_folder(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        if member.issym() or member.islnk():
            links.append(member)
            return None
        if not member.isreg() and not member.isdir():
            raise tarfile.SpecialFileError(member)
        if ".." in member.name.split("/"):
            raise tarfile.OutsideDestinationError(member, f"{destination}/{member.name}")
        mode = 0o755 if member.isdir() or member.mode & stat.S_IXUSR else 0o644
        name = member.name.lstrip("/")
        return member.replace(name=name, mode=mode, uid=-1, gid=-1, deep=False)  # no new owner

    def link(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, destination)
        except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
            outward_links.append(printable(member.name))
            return None

    with tarfile.open(archive) as opened:
        opened.extractall(folder, members=opened, numeric_owner=True, filter=file_or_folder)
        opened.extractall(folder, members=links, filter=link)
    return outward_links


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            path = Path(opened.extract(member, folder))
            is_executable = member.is_dir() or member.external_attr >> 16 & stat.S_IXUSR
            path.chmod(0o755 if is_executable else 0o644)
            written_at = calendar.timegm((member.date_time[0], max(member.date_time[1], 1), *member.date_time[2:]))
            os.utime(path, (written_at, written_at))


def unpack(archive: Path, folder: Path) -> tuple[Path, list[str]]:
    """Return the project's top folder, and the links that were left out because they point outside the archive."""
    outward_links = []
    try:
        if tarfile.is_tarfile(archive):
            outward_links = _unpack_tar(archive, folder)
        else:
            _unpack_zip(archive, folder)
    except _DAMAGE as error:
        raise BadInput(f"{archive} cannot be unpacked: {error}", "Name a whole tar or zip file, or a folder.") from None
    top = [path for path in folder.iterdir() if not path.name.startswith(_FROM_MACOS)]
    if len(top) == 1 and top[0].is_dir() and not top[0].is_symlink():
        return top[0], outward_links
    return folder, outward_links
