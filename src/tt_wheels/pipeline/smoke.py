"""`tt-wheels smoke`: test a folder of wheels, with or without a manifest."""

import datetime
import platform
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.host.cache import scratch_folder
from tt_wheels.host.files import sha256_of
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.python import target_python
from tt_wheels.host.redact import redact
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Evidence
from tt_wheels.release.lock import PYLOCK
from tt_wheels.release.manifest import Manifest
from tt_wheels.release.wheelhouse import wheels_by_name
from tt_wheels.smoke.request import SmokeOptions, SmokeRequest, WheelUnderTest
from tt_wheels.smoke.run import run_checks


def _subject(name: str, path: Path, book: Recipes, manifest: Manifest | None) -> WheelUnderTest:
    record = next((wheel for wheel in manifest.wheels if wheel.name == name), None) if manifest else None
    recipe = record.recipe if record else book.recipes[name].model_dump() if name in book.recipes else {}
    return WheelUnderTest(
        path=path,
        imports=recipe.get("imports", []),
        imports_need=recipe.get("imports-need", []),
        exclude=recipe.get("repair", {}).get("exclude", []),
        patches_not_applied=[patch.name for patch in record.patches if patch.status == "not applied"] if record else [],
    )


def smoke(
    reporter: Reporter, book: Recipes, folder: Path | None, manifest: Manifest | None, options: SmokeOptions
) -> Evidence:
    """Without a folder, only the server at `options.url` is tested."""
    paths = wheels_by_name(folder) if folder else {}
    hashes = {path.name: sha256_of(path) for path in paths.values()}
    if manifest and hashes != manifest.wheel_hashes:
        reporter.warn(f"the wheels in {folder} are not those of its manifest, so its lock is not used")
        manifest = None
    python = target_python() if folder else None
    with reporter.step("smoke test") as runner, scratch_folder() as scratch:
        request = SmokeRequest(
            wheels={name: _subject(name, path, book, manifest) for name, path in paths.items()},
            lock=folder / PYLOCK if folder and manifest and (folder / PYLOCK).exists() else None,
            python=python.executable if python else Path(),
            scratch=scratch,
            logs=reporter.logs,
            options=options,
            env=hardware.load("tenstorrent").probe_env,
        )
        levels, bench = run_checks(
            runner, [hardware.load("tenstorrent").checks], request, lambda level: reporter.note(f"  {level}")
        )
    host = {
        "system": platform.platform(),
        "python": python and python.version,
        **hardware.load("tenstorrent").describe(),
    }
    return Evidence(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
        wheels={} if options.url else hashes,
        url=options.url and redact(options.url),
        host=host,
        levels=levels,
        bench=bench,
    )
