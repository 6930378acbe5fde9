"""A wheel in memory: it is edited member by member, and saved in one canonical form."""

import contextlib
import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from packaging.tags import Tag
from packaging.version import Version

from tt_wheels.system.owned import whole_file
from tt_wheels.system.parallel import on_all_cores
from tt_wheels.wheel import record
from tt_wheels.wheel.zipio import EARLIEST, WHOLE, Deflated, write_zip


@dataclass(frozen=True, slots=True)
class Member:
    content: Deflated | Path
    sha256: str
    size: int
    executable: bool
    head: bytes
    """The first bytes, which are enough to tell an ELF file and its machine."""

    @classmethod
    def of_file(cls, path: Path, *, executable: bool = False) -> "Member":
        with path.open("rb") as file:
            sha256, size, head = measure(read_chunks(file, 1 << 20))
        return cls(path, sha256, size, executable, head)

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self.content, Deflated):
            yield from self.content.inflated()
            return
        with self.content.open("rb") as file:
            yield from read_chunks(file, min(self.size + 1, WHOLE))


def read_chunks(file: IO[bytes], size: int) -> Iterator[bytes]:
    return iter(lambda: file.read(size), b"")


def measure(chunks: Iterable[bytes], copy: IO[bytes] | None = None) -> tuple[str, int, bytes]:
    """Return the content's sha256, size and first bytes. With `copy`, also write the content there."""
    digest = hashlib.sha256()
    size = 0
    head = b""
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        head = head or bytes(chunk[:20])
        if copy:
            copy.write(chunk)
    return digest.hexdigest(), size, head


class Wheel(contextlib.ExitStack["bool | None"]):
    """An open wheel. A member's content stays on disk until it is read.

    RECORD is not among the members: `save` writes it.
    """

    def __init__(self, name: str, version: Version, tags: Iterable[Tag], build: str = "") -> None:
        super().__init__()
        self.name = name
        self.version = version
        self.tags = frozenset(tags)
        self.build = build
        self.dist_info = f"{name}-{version}.dist-info"
        self.members: dict[str, Member] = {}
        self.unpacked: dict[str, Path] = {}
        """The members that have been unpacked to files, by their hash."""
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tt-wheels-")))
        self._counter = itertools.count()
        self._spool = self.enter_context(self.scratch_file().open("w+b"))

    @property
    def filename(self) -> str:
        parts = [self.name, str(self.version)]
        if self.build:
            parts.append(self.build)
        for field in ("interpreter", "abi", "platform"):
            values = {getattr(tag, field) for tag in self.tags}
            parts.append(".".join(sorted(values)))
        return "-".join(parts) + ".whl"

    def scratch_file(self) -> Path:
        return self._scratch / str(next(self._counter))

    def read(self, name: str) -> bytes:
        return b"".join(self.members[name].chunks())

    def on_disk(self, name: str) -> Path:
        """Return a file with the member's content. The caller must not change that file."""
        member = self.members[name]
        if isinstance(member.content, Path):
            return member.content
        if member.sha256 not in self.unpacked:
            self.unpacked[member.sha256] = self.scratch_file()
            with self.unpacked[member.sha256].open("wb") as file:
                file.writelines(member.chunks())
        return self.unpacked[member.sha256]

    def put(self, name: str, content: bytes | Path, *, executable: bool | None = None) -> None:
        if executable is None:
            executable = name in self.members and self.members[name].executable
        if isinstance(content, Path):
            self.members[name] = Member.of_file(content, executable=executable)
        else:
            sha256, size, head = measure([content])
            deflated = Deflated.append(self._spool, [content], size)
            self.members[name] = Member(deflated, sha256, size, executable, head)

    def packed_size(self, name: str) -> int:
        member = self.members[name]
        if isinstance(member.content, Deflated):
            return member.content.length
        return member.size

    def _compress_files(self) -> dict[str, Deflated]:
        """Compress each member that is a file, and return the results by hash. Equal files are compressed once."""
        files = {member.sha256: member for member in self.members.values() if isinstance(member.content, Path)}
        largest_first = sorted(files.values(), key=lambda member: -member.size)

        def compress(member: Member) -> tuple[str, Deflated]:
            return member.sha256, Deflated.append(self._spool, member.chunks(), member.size)

        return dict(on_all_cores(compress, largest_first))

    def _entries(self) -> Iterator[tuple[str, bool, Deflated]]:
        """Yield the members in sorted order, with the metadata last."""
        metadata_folder = f"{self.dist_info}/"
        packed = self._compress_files()
        rows = []
        for name in sorted(self.members, key=lambda name: (name.startswith(metadata_folder), name)):
            member = self.members[name]
            rows.append((name, member.sha256, member.size))
            if isinstance(member.content, Deflated):
                yield name, member.executable, member.content
            else:
                yield name, member.executable, packed[member.sha256]
        record_name = f"{self.dist_info}/RECORD"
        text = record.render(rows, record_name)
        yield record_name, False, Deflated.append(self._spool, [text], len(text))

    def save(self, folder: Path, epoch: int = EARLIEST) -> Path:
        """Write the wheel into the folder, and return its path. A failure leaves no partial file."""
        with whole_file(folder / self.filename) as out:
            write_zip(out, self._entries(), epoch)
        return folder / self.filename
