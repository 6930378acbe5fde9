"""Where a set is published, and the commands that install it from there."""

import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import tomli_w

from tt_wheels.errors import BadInput
from tt_wheels.network import pylock
from tt_wheels.wheelhouse.lock.files import PYLOCK, REQUIREMENTS
from tt_wheels.wheelhouse.manifest import Manifest

REMOTE_LOCK = "pylock.remote.toml"
_LOCKED = "with every dependency locked by hash"
_ACTIVATE = ". .venv/bin/activate"


def folder_url(typed: str) -> str:
    """Without a closing slash."""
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
    return [f"uv venv --python {python} .venv", _ACTIVATE, f"uv pip install -r {shlex.quote(lock)}"]


def _with_pip(python: str, quoted_url: str) -> list[str]:
    install = f"pip install --require-hashes --extra-index-url {quoted_url}/simple/"
    return [f"python{python} -m venv .venv", _ACTIVATE, f"{install} \\\n    -r {quoted_url}/{REQUIREMENTS}"]


@dataclass(frozen=True)
class Instruction:
    text: str
    commands: list[str]


@dataclass(frozen=True)
class Place:
    url: str | None = None
    """Under which its files are served, if that is known."""
    has_index: bool = True
    """Whether the server answers for simple/ with its index.html."""
    download: tuple[str, ...] = ()
    """Commands that fetch the files and enter their folder, where an installer cannot read them in place."""
    login: str = ""
    """How to get at a private one."""

    def link(self, name: str) -> str:
        if not self.url:
            return quote(name)
        return f"{self.url}/{quote(name)}"

    def instructions(self, manifest: Manifest) -> list[Instruction]:
        """Each is whole by itself, is locked by hash, and ends in an activated venv."""
        python = manifest.python
        if self.download:
            commands = [*self.download, *_with_uv(python, PYLOCK)]
            return [Instruction(f"Download the files and install them, {_LOCKED}:", commands)]
        if not self.url:
            return [
                Instruction(f"In a copy of this folder, {_LOCKED}:", _with_uv(python, PYLOCK)),
                Instruction("Or with pip, with URL set to this folder's address:", _with_pip(python, '"$URL"')),
            ]
        commands = _with_uv(python, self.link(REMOTE_LOCK))
        found = [Instruction(f"{self.login} In any folder, {_LOCKED}:".strip(), commands)]
        if self.has_index:
            found.append(Instruction("Or with pip:", _with_pip(python, shlex.quote(self.url))))
        return found

    def remote_lock(self, folder: Path) -> str:
        """The folder's lock with URLs. An installer takes a relative path from its own disk, not from the server."""
        lock = tomllib.loads((folder / PYLOCK).read_text())
        for file in pylock.files_of(*lock["packages"]):
            if "path" in file and not Path(file["path"]).is_absolute():
                file["url"] = self.link(file.pop("path"))
        return tomli_w.dumps(lock)
