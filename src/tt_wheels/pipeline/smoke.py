"""`tt-wheels smoke`: test a folder of wheels, with or without a manifest."""

import datetime
import os
import platform
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import BadInput
from tt_wheels.host.cache import scratch_folder
from tt_wheels.host.environment import pasted_key
from tt_wheels.host.files import digest_of, sha256_of
from tt_wheels.host.python import Python, Target, find_python
from tt_wheels.host.redact import redact
from tt_wheels.host.reporter import Reporter
from tt_wheels.recipe.folders import check_files
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Evidence
from tt_wheels.release import evidence
from tt_wheels.release.lock import PYLOCK
from tt_wheels.release.manifest import Manifest
from tt_wheels.release.wheelhouse import Wheelhouse, wheels_by_name
from tt_wheels.smoke.request import API_KEY_VARIABLE, SmokeOptions, SmokeRequest, WheelUnderTest
from tt_wheels.smoke.run import run_checks


def own_check_names(recipes: Recipes) -> list[str]:
    names: set[str] = set()
    for folder in recipes.check_folders:
        names.update(file.name for file in check_files(folder.parent))
    return sorted(names)


def _under_test(name: str, path: Path, recipes: Recipes, manifest: Manifest | None) -> WheelUnderTest:
    recipe = recipes.by_name.get(name, Recipe())
    not_applied = []
    record = manifest and manifest.wheel(name)
    if record:
        recipe = Recipe.model_validate(record.recipe)
        not_applied = [patch.name for patch in record.patches if patch.status == "not applied"]
    return WheelUnderTest(
        path=path,
        imports=recipe.imports,
        imports_need=recipe.imports_need,
        exclude=recipe.repair.exclude,
        patches_not_applied=not_applied,
    )


def _this_machine() -> str | None:
    """A digest, since the ID itself is meant to stay private. Most containers have none."""
    try:
        machine_id = Path("/etc/machine-id").read_text().strip()
    except OSError:
        return None
    if not machine_id:
        return None
    return digest_of(["tt-wheels", machine_id])[:16]


def _run(
    reporter: Reporter,
    recipes: Recipes,
    hardware_name: str | None,
    options: SmokeOptions,
    *,
    python: Python | None = None,
    wheels: dict[str, WheelUnderTest] | None = None,
    hashes: dict[str, str] | None = None,
    lock: Path | None = None,
) -> Evidence:
    machine = hardware.load(hardware_name)
    with reporter.step("smoke test") as runner, scratch_folder() as scratch:
        request = SmokeRequest(
            wheels=wheels or {},
            lock=lock,
            python=python.executable if python else Path(),
            scratch=scratch,
            logs=reporter.logs,
            options=options,
            env=machine.probe_env,
        )
        folders = [*machine.check_folders, *recipes.check_folders]
        levels, bench = run_checks(runner, folders, request, lambda level: reporter.note(f"  {level}"))
    return Evidence(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
        wheels=hashes or {},
        url=options.url and redact(options.url),
        lock=sha256_of(lock) if lock else None,
        machine=_this_machine(),
        tested=machine.tested(options.settings, own_server=not options.url),
        host={"system": platform.platform(), "python": python and python.version, **machine.describe()},
        levels=levels,
        bench=bench,
    )


def smoke_folder(
    reporter: Reporter,
    recipes: Recipes,
    folder: Path,
    manifest: Manifest | None,
    options: SmokeOptions,
    python: str | None = None,
) -> Evidence:
    """The manifest, if there is one, tells the Python and the hardware that the wheels are for."""
    hardware_name = recipes.hardware
    default_python = recipes.python
    if manifest:
        hardware_name = manifest.hardware
        default_python = manifest.python
        not_given = sorted(set(manifest.own_checks) - set(own_check_names(recipes)))
        if not_given:
            reporter.warn(
                f"the set's own checks ({', '.join(not_given)}) are not run: name their folder with --recipes"
            )

    paths = wheels_by_name(folder)
    hashes = {path.name: sha256_of(path) for path in paths.values()}
    if manifest and hashes != manifest.wheel_hashes:
        reporter.warn(f"the wheels in {folder} are not those of its manifest, so its lock is not used")
        manifest = None
    lock = None
    if manifest and (folder / PYLOCK).exists():
        lock = folder / PYLOCK
    if options.url:  # the wheels only lend their client
        hashes = {}
    wheels = {name: _under_test(name, path, recipes, manifest) for name, path in paths.items()}
    interpreter = find_python(Target(python or default_python))
    return _run(reporter, recipes, hardware_name, options, python=interpreter, wheels=wheels, hashes=hashes, lock=lock)


def smoke(
    reporter: Reporter,
    recipes: Recipes,
    folder: Path,
    options: SmokeOptions,
    *,
    uses_wheels: bool,
    python: str | None,
    evidence_folder: Path | None,
) -> tuple[Evidence, Path]:
    """The evidence, and its file."""
    if not evidence_folder and folder.is_dir() and not os.access(folder, os.W_OK):
        raise BadInput(f"{folder} is read-only, so the evidence cannot go there", "Name a place with --evidence.")
    if options.url:
        pasted_key(API_KEY_VARIABLE)  # a key that cannot be sent is no failure of the server
    evidence_folder = evidence_folder or folder / evidence.FOLDER
    if not uses_wheels:
        result = _run(reporter, recipes, recipes.hardware, options)
        return result, evidence.save(result, evidence_folder)
    with Wheelhouse.opened(folder, reporter) as house:
        result = smoke_folder(reporter, recipes, house.folder, house.manifest(), options, python)
        return result, evidence.save(result, evidence_folder)
