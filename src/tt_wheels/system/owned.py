"""Mark the files and folders that tt-wheels writes, so that it never deletes any others.

A folder of ours holds a tag that names tt-wheels, and a file that is being written has our name in its own.
A run locks them while it uses them. The kernel drops the lock however the run ends, so a later run can remove them.
"""

import contextlib
import fcntl
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

TAG = "CACHEDIR.TAG"  # backup programs know this name and signature, and skip the folder
TAG_TEXT = b"Signature: 8a477f597d28d172789f06886806bc55\n# tt-wheels made this folder, and may delete it.\n"
_PREFIX = "tt-wheels-"


def tag(folder: Path) -> None:
    (folder / TAG).write_bytes(TAG_TEXT)


def is_tagged(folder: Path) -> bool:
    try:
        return (folder / TAG).read_bytes() == TAG_TEXT
    except OSError:
        return False


def has_damaged_tag(folder: Path) -> bool:
    """Tell whether the folder holds the start of our tag, as a full disk leaves it."""
    return (folder / TAG).is_file() and TAG_TEXT.startswith((folder / TAG).read_bytes())


def _lock(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # on a disk without locks, `is_locked` says yes
        fcntl.flock(file, fcntl.LOCK_EX)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def make_writable(folder: Path) -> None:
    """Give the owner every right to the folder and those inside it. Go, Bazel and Nix leave read-only ones."""
    folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            make_writable(Path(entry))


def remove_tree(path: Path) -> None:
    """Remove a folder of ours with all that it holds, or the file or link that has taken its place."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        make_writable(path)
        shutil.rmtree(path)


def remove_tagged(folder: Path) -> None:
    """Remove a tagged folder. The tag goes last, so that an interrupted removal can be repeated."""
    folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    for path in folder.iterdir():
        if path.name != TAG:
            remove_tree(path)
    remove_tree(folder)


def _remove_abandoned_folders(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # another run may be removing it too
            is_mine = folder.lstat().st_uid == os.geteuid() and not folder.is_symlink()
            if is_mine and is_tagged(folder) and not is_locked(folder / TAG):
                remove_tagged(folder)


@contextlib.contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty, private folder. First remove the folders that killed runs left in `parent`."""
    _remove_abandoned_folders(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with contextlib.ExitStack() as stack:
        try:
            tag_file = stack.enter_context((folder / TAG).open("wb", buffering=0))
            _lock(tag_file)  # first, since other runs remove only a folder whose tag has its text
            tag_file.write(TAG_TEXT)
            (folder / "files").mkdir()
            yield folder / "files"
        finally:
            with contextlib.suppress(OSError):  # a later run tries again
                remove_tagged(folder)


def sweep_parts(folder: Path) -> None:
    """Remove the files that a killed run was writing."""
    for part in folder.glob(f".{_PREFIX}*.part"):
        with contextlib.suppress(OSError):
            # An empty file may be about to be locked.
            if part.stat().st_size and not is_locked(part):
                part.unlink()


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` at the end of the block, or else leaves no trace."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sweep_parts(path.parent)
    part = path.with_name(f".{_PREFIX}{secrets.token_hex(6)}.part")
    try:
        with part.open("xb") as file:
            _lock(file)
            yield file
            file.flush()
            part.replace(path)
    except OSError as error:
        if error.filename == str(part):  # a name that would mean nothing to the user
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            part.unlink()
