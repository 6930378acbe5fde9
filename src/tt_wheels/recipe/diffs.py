"""Parse a unified diff file by file, and find the parts that `git apply` would skip in silence."""

import codecs
import os
import re
from dataclasses import dataclass, field

_GIT_HEADER = b"diff --git "
_HUNK_HEADER = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)")
_SUBMODULE_MODE = b"160000"
_SEPARATOR = re.compile(rb"-{2,} ?\r?\n")
_NEXT_COMMIT = re.compile(rb"(From|commit) [0-9a-f]{40}|(From|Subject): ")
_PART_OF_A_DIFF = re.compile(
    rb".*@@.*\d.*@@|\W*@.*\d,\d"  # an @@ line, damaged or indented
    rb"|[-+](?! \S|-*\s*$)"  # a changed line, unlike an item of a list or a rule
    rb"|(old|new file|deleted file) mode \d|(rename|copy) from "
)
_NOT_A_CHANGE = {
    rb"Only in .+: ": "names a file without its content; pass -N to `diff`",
    rb"(Binary files|Files) .+ and .+ differ$": "holds no content; use `git diff --binary`",
    rb"Symbolic links .+ differ$|File .+ is a .+ while file ": "holds no content; use `git diff`",
    rb"Submodule \S+ (\w+\.\.|contains )": "is about a submodule; patch its files by their paths",
    rb"diff --(cc|combined) |\*{15}$": "starts a diff that is not unified; use `git diff`",
}


@dataclass
class Hunk:
    position: int
    """The index in the diff of the first line after the @@."""
    old_start: int
    new_start: int
    """Both starts are indexes into the file's lines."""
    heading: bytes
    """The function that the hunk is in, if the diff names it."""
    lines: list[bytes] = field(default_factory=list)

    def side(self, marks: bytes) -> list[bytes]:
        """Return the lines that start with one of these marks, without the mark and the line end."""
        return [line[1:].rstrip(b"\r\n") for line in self.lines if line[:1] in marks]

    @property
    def old(self) -> list[bytes]:
        return self.side(b" -")

    @property
    def new(self) -> list[bytes]:
        return self.side(b" +")


@dataclass
class FileDiff:
    name: str = ""
    """The path in the tree. It is filled in from git, after the whole diff is parsed."""
    git_names: bytes = b""
    """The text after `diff --git`. It is empty in a plain diff."""
    headers: dict[bytes, bytes] = field(default_factory=dict)
    hunks: list[Hunk] = field(default_factory=list)

    def _header(self, *keys: bytes) -> bytes:
        for key in keys:
            if key in self.headers:
                return self.headers[key]
        return b""

    @property
    def old_name(self) -> str:
        return _unquoted(self._header(b"rename from", b"copy from")) or self.name

    @property
    def new_mode(self) -> bytes:
        """The mode that the diff sets. It is empty if the diff sets none."""
        return self._header(b"new mode", b"new file mode")

    @property
    def new_blob(self) -> str:
        """The start of git's hash of the patched content. It is empty if the diff has none."""
        found = re.match(rb"[0-9a-f]+\.\.([0-9a-f]+)", self._header(b"index"))
        if not found:
            return ""
        return found[1].decode()

    @property
    def creates(self) -> bool:
        if self.git_names:
            return b"new file mode" in self.headers
        return [(hunk.old_start, hunk.old) for hunk in self.hunks] == [(0, [])]

    @property
    def is_submodule(self) -> bool:
        modes = [self.new_mode, self._header(b"deleted file mode"), self._header(b"index").partition(b" ")[2]]
        return _SUBMODULE_MODE in modes

    @property
    def has_no_prefix(self) -> bool:
        """Tell whether the paths lack a/ and b/, as `git diff --no-prefix` writes them."""
        old = self._header(b"rename from", b"copy from")
        new = self._header(b"rename to", b"copy to")
        if not old:
            old = new = self.git_names[: len(self.git_names) // 2]
        return self.git_names == old + b" " + new

    @property
    def doubtful_prefix(self) -> str:
        """The first folder in the path of a plain diff's new file, if it may be a real folder and not a prefix."""
        old_top = _unquoted(self._header(b"---")).partition("/")[0]
        new_top, slash, _ = _unquoted(self._header(b"+++")).partition("/")
        if self.creates and slash and not self.git_names and new_top != "b" and old_top in ("", new_top):
            return new_top
        return ""


@dataclass
class Diff:
    lines: list[bytes]
    files: list[FileDiff] = field(default_factory=list)
    lost_parts: list[str] = field(default_factory=list)
    """A description of each part that git would skip."""

    @property
    def git_options(self) -> list[str]:
        if self.files and all(file.has_no_prefix for file in self.files):
            return ["-p0"]
        return []


def split_lines(data: bytes) -> list[bytes]:
    """Split the data into lines as git does: a lone CR does not end a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _unquoted(name: bytes) -> str:
    name = name.partition(b"\t")[0]
    if name.startswith(b'"'):
        name = codecs.decode(name.strip(b'"'), "unicode_escape", "replace").encode("latin-1", "replace")
    return os.fsdecode(name)


def _first_index(start: bytes, count: int) -> int:
    """Return the index of a hunk's first line. A side with no lines is numbered by the line before it."""
    if count == 0:
        return int(start)
    return int(start) - 1


class _Parser:
    _KEYS = re.compile(
        rb"(index|(?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)"
        rb"|(?:dis)?similarity index|Binary files|---|\+\+\+) (.*)"
    )

    def __init__(self, content: bytes) -> None:
        self.diff = Diff(split_lines(content))
        self.position = 0

    def _line(self, ahead: int = 0) -> bytes:
        """Return the current line, or a later line. Past the end of the diff it is empty."""
        position = self.position + ahead
        return b"".join(self.diff.lines[position : position + 1])

    def _at_file_names(self) -> bool:
        return self._line().startswith(b"--- ") and self._line(1).startswith(b"+++ ")

    def _at_plain_file(self) -> bool:
        return self._at_file_names() and self._line(2).startswith(b"@@")

    def _lose(self, cause: str) -> None:
        text = self._line().decode(errors="replace").strip()
        self.diff.lost_parts.append(f"line {self.position + 1}, `{text}`, {cause}")

    def parse(self) -> Diff:
        may_be_prose = True
        while self._line():
            if self._line().startswith(_GIT_HEADER) or self._at_plain_file():
                self._read_file()
                self._read_extra_lines()
                may_be_prose = False
                continue
            if _NEXT_COMMIT.match(self._line()):
                may_be_prose = True
            if self._at_file_names() or (not may_be_prose and _PART_OF_A_DIFF.match(self._line())):
                self._lose("belongs to no hunk, because it or a line near it is damaged; make the diff again")
                may_be_prose = True  # the first line of a lost part is enough
            for pattern, cause in _NOT_A_CHANGE.items():
                if re.match(pattern, self._line().rstrip()):
                    self._lose(cause)
            self.position += 1
        return self.diff

    def _read_file(self) -> None:
        file = FileDiff()
        if self._line().startswith(_GIT_HEADER):
            file.git_names = self._line().removeprefix(_GIT_HEADER).rstrip()
            self.position += 1
        while found := self._KEYS.match(self._line().rstrip()):
            file.headers[found[1]] = found[2]
            self.position += 1
        while found := _HUNK_HEADER.match(self._line()):
            self.position += 1
            file.hunks.append(self._read_hunk(found))
        self.diff.files.append(file)

    def _read_hunk(self, header: re.Match[bytes]) -> Hunk:
        """Read as many lines as the header counts. Git itself refuses a hunk that is too short."""
        old_left = int(header[2] or 1)
        new_left = int(header[4] or 1)
        hunk = Hunk(
            position=self.position,
            old_start=_first_index(header[1], old_left),
            new_start=_first_index(header[3], new_left),
            heading=header[5].rstrip(),
        )
        while self._line() and (old_left > 0 or new_left > 0 or self._line().startswith(b"\\ ")):
            line = self._line()
            if line in (b"\n", b"\r\n"):  # an editor has trimmed the mark of an empty line
                line = b" " + line
            if line[:1] in b" -":
                old_left -= 1
            if line[:1] in b" +":
                new_left -= 1
            hunk.lines.append(line)
            self.position += 1
        return hunk

    def _read_extra_lines(self) -> None:
        """Report the lines that were added to a hunk by hand, past the count in its header."""
        while self._line().startswith((b"+", b"-", b" ", b"\n", b"\r\n")):
            if self._at_plain_file() or _SEPARATOR.fullmatch(self._line()):
                return
            if self._line().startswith((b"+", b"-")):
                self._lose("is past the count of lines in its hunk's @@; make the diff again")
            self.position += 1


def parse_diff(content: bytes) -> Diff:
    return _Parser(content).parse()
