"""Keep compiled kernels and converted weights between runs."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tt_wheels.smoke.environment import kept
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.system.cache.store import SMOKE, CachePart, cache_root
from tt_wheels.system.files import digest_of, sha256_of
from tt_wheels.system.reporter import Reporter


def fingerprints(venv: Venv, names: Sequence[str]) -> list[object]:
    """Return the hash of each of these wheels that the set has. An installed package gives its place and version."""
    found: list[object] = []
    for name in names:
        wheel = venv.request.wheels.get(name)
        if wheel and wheel.path.is_file():
            found.append(sha256_of(wheel.path))
        elif wheel:
            found.append([str(wheel.path), str(venv.versions().get(name))])
    return found


@contextlib.contextmanager
def kept_folder(name: str, made_from: object) -> Iterator[Path]:
    """Lock the part of the cache with this name, and give its folder for these inputs."""
    part = CachePart(cache_root(), SMOKE, name)
    with part.locked(Reporter(Path())):
        folder = part.folder / "versions" / digest_of(made_from)[:24]
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        kept.keep_newest(folder.parent)
        yield folder
