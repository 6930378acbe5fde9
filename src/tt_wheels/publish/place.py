"""Where a set is published, and the commands that install it from there."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import tomli_w

from tt_wheels.errors import BadInput
from tt_wheels.network import pylock
from tt_wheels.wheelhouse.lock.files import PYLOCK, REQUIREMENTS, read_lock
from tt_wheels.wheelhouse.manifest import Manifest

REMOTE_LOCK = "pylock.remote.toml"
_ACTIVATE = ". .venv/bin/activate"


def folder_url(typed: str) -> str:
    """Check a --base-url, and return it without a closing slash."""
    try:
        parts = urlsplit(typed.strip())
    except ValueError:
        parts = urlsplit("")
    if "@" in parts.netloc:
        raise BadInput("--base-url holds a login, which the page would show", "Take it out: uv and pip read ~/.netrc.")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise BadInput("--base-url is not the HTTP address of a folder", "Write it as https://example.org/wheels.")
    path = quote(parts.path.removesuffix("/index.html").rstrip("/"), safe="/%")
    return f"{parts.scheme}://{parts.netloc}{path}"


def _with_uv(python: str, lock: str) -> list[str]:
    return [f"uv venv --python {python} .venv", _ACTIVATE, f"uv pip install --python .venv -r {shlex.quote(lock)}"]


def _with_pip(manifest: Manifest, quoted_url: str) -> list[str]:
    index = "--extra-index-url"
    if manifest.has_dependencies:  # the folder's index then has every package
        index = "--index-url"
    install = f".venv/bin/pip install --require-hashes {index} {quoted_url}/simple/"
    return [f"python{manifest.python} -m venv .venv", _ACTIVATE, f"{install} \\\n    -r {quoted_url}/{REQUIREMENTS}"]


@dataclass(frozen=True)
class Instruction:
    text: str
    commands: list[str]

    @property
    def script(self) -> str:
        """Return the commands so that, pasted into a shell, the first failure stops the rest."""
        return " &&\n".join(self.commands)


@dataclass(frozen=True)
class Place:
    url: str | None = None
    """The address of the folder, if it is known."""
    has_index: bool = True
    """Whether the server answers for simple/ with its index.html."""
    download: tuple[str, ...] = ()
    """Commands that fetch the files and enter their folder, where an installer cannot read them in place."""
    login: str = ""
    """A sentence on how to log in to a private place."""

    def link(self, name: str) -> str:
        if not self.url:
            return quote(name)
        return f"{self.url}/{quote(name)}"

    def instructions(self, manifest: Manifest, *, is_hashed: bool) -> list[Instruction]:
        """Return the ways to install the set. Each stands alone, and ends in an activated venv."""
        python = manifest.python
        locked = "with every dependency locked by hash"
        if not is_hashed:
            locked = "with the locked dependencies, some of which are built from git or a folder"
        if self.download:
            commands = [*self.download, *_with_uv(python, PYLOCK)]
            return [Instruction(f"Download the files and install them, {locked}:", commands)]

        if self.url:
            text = f"{self.login} In any folder, {locked}:".strip()
            with_uv = Instruction(text, _with_uv(python, self.link(REMOTE_LOCK)))
            with_pip = Instruction("Or with pip:", _with_pip(manifest, shlex.quote(self.url)))
        else:
            with_uv = Instruction(f"In a copy of this folder, {locked}:", _with_uv(python, PYLOCK))
            with_pip = Instruction("Or with pip, with URL set to this folder's address:", _with_pip(manifest, '"$URL"'))
        if self.has_index and is_hashed:  # without hashes, pip might take a stranger's package of the same name
            return [with_uv, with_pip]
        return [with_uv]

    def remote_lock(self, folder: Path) -> str:
        """Return the folder's lock with URLs, since an installer looks for a relative path on its own disk."""
        lock = read_lock(folder)
        for file in pylock.files_of(*lock["packages"]):
            if "path" in file and not Path(file["path"]).is_absolute():
                file["url"] = self.link(file.pop("path"))
        return tomli_w.dumps(lock)
