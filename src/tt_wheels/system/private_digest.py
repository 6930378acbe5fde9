"""Digests that tell two secrets apart, and from which nobody else can find one by trying every short text."""

import contextlib
import functools
import hmac
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any

from tt_wheels.errors import MissingOnHost
from tt_wheels.system.files import digest_of
from tt_wheels.system.redact import hidden


def _read_or_make(file: Path) -> bytes:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent) as new:  # only its owner can read it
            new.write(secrets.token_bytes(32))
            new.flush()
            os.fsync(new.fileno())
            with contextlib.suppress(FileExistsError):  # another run was faster, and its key counts
                os.link(new.name, file)
    return file.read_bytes()


@functools.cache
def _key() -> bytes:
    """Return this user's key. It outlives the cache, so that a later pass can still clear a stored failure."""
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    for place in (f"{state}/tt-wheels", os.environ.get("TT_WHEELS_CACHE")):
        if place:
            with contextlib.suppress(OSError, RuntimeError):  # no home, or a read-only one
                return _read_or_make(Path(place).expanduser() / "digest-key")
    raise MissingOnHost(f"cannot keep a key in {state}/tt-wheels", "Set XDG_STATE_HOME to a folder of your own.")


def private_digest(data: object) -> str:
    return hmac.new(_key(), digest_of(data).encode(), "sha256").hexdigest()


def sealed(data: Any, name: str = "") -> Any:
    """Return what a digest may be taken of: the data itself or, if it holds a secret, its private digest."""
    if hidden(data, name) == data:
        return data
    return private_digest(data)
