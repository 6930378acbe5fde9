"""Download a file with the user's settings, and check its hash."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tt_wheels.errors import Failed
from tt_wheels.system.files import sha256_of
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact


class WrongHash(Failed):
    """A file does not have the pinned hash."""


def file_name(url: str) -> str:
    return Path(unquote(urlsplit(url).path)).name


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    if parts.scheme == "file":
        return Path(unquote(parts.path))
    return None


def _checked_sha256(file: Path, url: str, hashes: Mapping[str, str]) -> str:
    sha256 = sha256_of(file)
    for algorithm, expected in hashes.items():
        if algorithm not in hashlib.algorithms_guaranteed:
            continue
        found = sha256
        if algorithm != "sha256":
            with file.open("rb") as opened:
                found = hashlib.file_digest(opened, algorithm).hexdigest()
        if found != expected.lower():
            raise WrongHash(
                f"{file_name(url)} has {algorithm} {found}, but {expected} is pinned",
                redact(f"Check what {url} serves."),
            )
    return sha256


def download(runner: Runner, url: str, target: Path, hashes: Mapping[str, str], token: str | None = None) -> str:
    """Write the file whole or not at all, and return its sha256. `hashes` maps algorithms to digests.

    `token` goes to the URL's own server, and to no other that it redirects to.
    It raises Unreachable only if the server gives no answer.
    """
    from tt_wheels.network.transfer import transfer  # slow to import, and a warm run needs no network

    runner.write(f"downloading {url}\n")
    partial = target.with_name(f".{target.name}.part")
    try:
        source = local_path(url)
        if source:
            shutil.copyfile(source, partial)
        else:
            # Only a hash can show that two parts belong to one file.
            transfer(runner, url, partial, may_resume=bool(hashes), token=token)
        sha256 = _checked_sha256(partial, url, hashes)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return sha256
