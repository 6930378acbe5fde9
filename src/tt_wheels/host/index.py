"""Find a release's files on the user's package index, and download them by hash."""

import hashlib
import os
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tt_wheels.errors import Failed, Unreachable
from tt_wheels.host.process import Runner
from tt_wheels.host.python import Target, find_python
from tt_wheels.host.redact import redact
from tt_wheels.host.settings import indexes
from tt_wheels.host.uv import resolve


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None

    @classmethod
    def from_lock(cls, entry: dict[str, Any], base: Path) -> "Download":
        url = entry.get("url") or (base / entry["path"]).resolve().as_uri()
        return cls(url, entry.get("hashes", {}).get("sha256"))

    @property
    def local_path(self) -> Path | None:
        parts = urlsplit(self.url)
        return Path(unquote(parts.path)) if parts.scheme == "file" else None

    @property
    def filename(self) -> str:
        return Path(unquote(urlsplit(self.url).path)).name


def _package(runner: Runner, target: Target, requirement: str, *options: str) -> dict[str, Any] | None:
    process = resolve(runner, find_python(target).executable, [requirement], "--no-deps", *options)
    if process.ok:
        return dict(tomllib.loads(process.stdout)["packages"][0])
    if "No solution found" not in process.output:
        raise process.failure("Check uv's or pip's index settings.")
    return None


def newest_version(runner: Runner, target: Target, project: str) -> str:
    if package := _package(runner, target, project):
        return str(package["version"])
    raise Failed(f"the index has no project {project}", "Check the name, and uv's or pip's index settings.")


def find_release(runner: Runner, target: Target, project: str, version: str, *, binary: bool) -> Download:
    only = ["--only-binary=:all:"] if binary else []
    package = _package(runner, target, f"{project}==={version}", *only) or _package(
        runner, target, f"{project}=={version}", *only
    )
    if package is None:
        below = _package(runner, target, f"{project}<{version}", *only)
        above = _package(runner, target, f"{project}>{version}", "--resolution=lowest", *only)
        nearest = ", ".join(found["version"] for found in (below, above) if found) or "none"
        wanted = f"{project} {version} for Python {target.python} on this platform"
        raise Failed(f"the index has no {wanted}; nearest versions: {nearest}")
    if not binary and "sdist" not in package:
        raise Failed(f"{project} {version} has no sdist on the index", "Name its repository with --source.")
    return Download.from_lock(package["wheels"][0] if binary else package["sdist"], Path.cwd())


def _chunks(runner: Runner, source: Download) -> Iterator[bytes]:
    import requests  # slow to import, and a warm run needs no network

    parts, settings = urlsplit(source.url), indexes()
    if source.local_path:
        with source.local_path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")
        return
    # uv leaves the index's credentials out of the URLs that it reports.
    logins = (urlsplit(location) for location in settings.locations)
    login = next((i for i in logins if i.username and (i.hostname, i.port) == (parts.hostname, parts.port)), None)
    auth = (unquote(login.username or ""), unquote(login.password or "")) if login else None
    certificates = {**settings.env, **os.environ}.get("SSL_CERT_FILE") or True
    try:
        with requests.get(source.url, auth=auth, verify=certificates, stream=True, timeout=60) as response:
            response.raise_for_status()
            done, total = 0, int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_content(1 << 20):
                done += len(chunk)
                runner.progress(done, total)
                yield chunk
    except (requests.ConnectionError, requests.Timeout) as error:
        raise Unreachable(f"{parts.hostname} cannot be reached", "Check the network.") from error
    except requests.RequestException as error:
        raise Failed(redact(f"the download failed: {error}"), "Check the index's credentials, or try again.") from None


def download(runner: Runner, file: Download, folder: Path) -> str:
    """Put the file into the folder, and return its hash."""
    digest = hashlib.sha256()
    runner.write(f"downloading {file.url}\n")
    with (folder / file.filename).open("wb") as out:
        for chunk in _chunks(runner, file):
            digest.update(chunk)
            out.write(chunk)
    if file.sha256 and digest.hexdigest() != file.sha256:
        raise Failed(
            f"{file.filename} has sha256 {digest.hexdigest()}, but {file.sha256} is pinned",
            "Check the index. If you changed the version by hand, let `tt-wheels pin NAME=VERSION` set the hash.",
        )
    return digest.hexdigest()
