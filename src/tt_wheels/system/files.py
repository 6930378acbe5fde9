"""Hash, list, copy and write files."""

import contextlib
import errno
import hashlib
import json
import math
import os
import shutil
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.system.owned import remove_tree, whole_file


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.sha256()  # Python 3.10, on which repair runs in containers, has no file_digest
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def files_under(folder: Path) -> list[str]:
    names = []
    for path in folder.rglob("*"):
        if path.is_file():
            names.append(path.relative_to(folder).as_posix())
    return sorted(names)


def hashes_under(folder: Path) -> dict[str, str]:
    return {name: sha256_of(folder / name) for name in files_under(folder)}


def hashes_behind_links(folder: Path, above: tuple[Path, ...] = ()) -> dict[str, str]:
    """Return the hash of each file that can be reached from the folder, also through links to other folders."""
    above = (*above, folder.resolve())
    hashes = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and os.access(path, os.R_OK):
            hashes[path.name] = sha256_of(path)
        elif path.is_dir() and path.name != "__pycache__" and path.resolve() not in above:
            hashes[path.name] = digest_of(hashes_behind_links(path, above))
    return hashes


def states_under(folder: Path) -> dict[str, tuple[int, int, int]]:
    """Return each file's size, time and mode, by its full path."""
    states = {}
    for top, _, names in os.walk(folder):
        for name in names:
            path = f"{top}/{name}"
            with contextlib.suppress(FileNotFoundError, PermissionError):  # another run may be changing the folder
                state = os.lstat(path)
                states[path] = (state.st_size, state.st_mtime_ns, state.st_mode)
    return states


def size_of(folder: Path) -> int:
    return sum(size for size, _, _ in states_under(folder).values())


def emptied(folder: Path) -> Path:
    """Make the folder anew, without any contents, and return it."""
    remove_tree(folder)
    folder.mkdir(parents=True)
    return folder


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file atomically: a failure leaves the old file."""
    if isinstance(content, str):
        content = content.encode()
    with whole_file(path) as file:
        file.write(content)


def tells_of_full_disk(output: str) -> bool:
    """Tell whether the output mentions a full disk. Line breaks are ignored, since uv wraps its lines."""
    text = " ".join(output.split())
    return os.strerror(errno.ENOSPC) in text or os.strerror(errno.EDQUOT) in text


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def readable_size(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e5:
        return f"{size / 1e6:.1f} MB"
    return f"{math.ceil(size / 1e3)} kB"


def user_path(typed: str | os.PathLike[str]) -> Path:
    """Return the path with `~` expanded, which the shell does not do after `=` or in files."""
    text = os.fspath(typed)
    if "\0" in text:
        raise BadInput(f"the path {text!r} holds a null character", "Take it out.")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        if Path(text).exists():
            return Path(text)
        user = text[1:].partition("/")[0]
        if not user:
            raise BadInput(f"{text} is in the home folder, and this user has none", "Set HOME.") from None
        raise BadInput(
            f"{text} means the home of a user `{user}`, and there is none",
            f"For a folder in your own home, write ~/{text[1:]}.",
        ) from None
