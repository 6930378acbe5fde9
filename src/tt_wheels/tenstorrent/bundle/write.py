"""Write a bundle's inputs and the command that packs them, and run that command where `tt-model` is installed."""

import hashlib
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from tt_wheels.errors import BadInput
from tt_wheels.publish.leaks import refuse_secrets
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import LevelResult, Record, WheelRecord
from tt_wheels.smoke.environment.venv import InstalledSet
from tt_wheels.smoke.run import folder_subject
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.files import sha256_of, write_whole
from tt_wheels.system.redact import note_secrets_in
from tt_wheels.system.reporter import Reporter
from tt_wheels.tenstorrent.bundle.adapter import Adapter, working_adapter
from tt_wheels.tenstorrent.bundle.contents import MODELS, bundle_contents
from tt_wheels.tenstorrent.bundle.options import ServingOptions, serving_options
from tt_wheels.tenstorrent.bundle.packing import TOOL, pack
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.manifest import read_record
from tt_wheels.wheelhouse.verify import unverified, verify

_PROVENANCE = "provenance.json"
_WHEEL_OPTIONS = {"vllm": "--vllm-wheel", "vllm-tt-plugin": "--plugin-wheel", MODELS: "--models-wheel"}
_FILE_OPTIONS = {
    "model.py": "--model-py",
    "requirements.txt": "--requirements",
    "constraints.txt": "--constraints",
    "common.txt": "--vllm-common-requirements",
    _PROVENANCE: "--provenance",
}


class Provenance(Record):
    """It goes into the bundle. It also tells a later run which files it may replace."""

    format: int = 1
    files: dict[str, str]
    commits: dict[str, str | None]
    wheelhouse_levels: dict[str, str]
    """The verdict on the wheelhouse that the bundle was made from. The bundle itself is not tested."""


class Bundle(Record):
    folder: Path
    command: list[str]
    bundle: Path | None
    """None if `tt-model` is not installed."""


def _find_adapter(
    recipes: Recipes, wheelhouse: Wheelhouse, settings: SmokeOptions, serving: ServingOptions, reporter: Reporter
) -> Adapter:
    subject = folder_subject(reporter, recipes, wheelhouse.folder, wheelhouse.required_manifest(), None)
    with reporter.step("install the set, and import the adapter"), scratch_folder() as scratch:
        venv = InstalledSet(subject.request(scratch, reporter.logs))
        venv.install()
        try:
            return working_adapter(venv, settings, serving)
        finally:
            venv.keep_bytecode()


def _earlier_files(folder: Path, to_write: Sequence[str]) -> list[Path]:
    """Return the files that an earlier run wrote. Raise if any other file would be overwritten."""
    earlier = []
    if (folder / _PROVENANCE).exists():
        hashes = read_record(Provenance, folder / _PROVENANCE).files
        for path in [*folder.iterdir(), *folder.glob("wheels/*.whl")]:
            name = path.relative_to(folder).as_posix()
            if name in hashes and path.is_file() and sha256_of(path) == hashes[name]:
                earlier.append(path)
    for name in to_write:
        if (folder / name).exists() and folder / name not in earlier:
            raise BadInput(f"{folder / name} would be overwritten", "Move it away, or name another folder with -o.")
    return earlier


def _write_inputs(
    folder: Path, texts: dict[str, str], wheels: Sequence[WheelRecord], source: Path, levels: Sequence[LevelResult]
) -> None:
    hashes = {f"wheels/{wheel.file}": wheel.sha256 for wheel in wheels}
    hashes.update({name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()})
    for path in _earlier_files(folder, list(hashes)):
        path.unlink()
    provenance = Provenance(
        files=hashes,
        commits={wheel.name: wheel.commit for wheel in wheels},
        wheelhouse_levels={result.level: result.status for result in levels},
    )
    write_whole(folder / _PROVENANCE, provenance.model_dump_json(indent=1))
    for name, text in texts.items():
        write_whole(folder / name, text)
    for wheel in wheels:
        write_whole(folder / "wheels" / wheel.file, (source / wheel.file).read_bytes())


def _input_options(folder: Path, wheels: Sequence[WheelRecord]) -> list[str]:
    options = []
    for name, option in _FILE_OPTIONS.items():
        options += [option, str(folder / name)]
    for wheel in wheels:
        options += [_WHEEL_OPTIONS.get(wheel.name, "--ops-wheel"), str(folder / "wheels" / wheel.file)]
        if wheel.name == "vllm":
            options += ["--vllm-version", Version(wheel.version).public]
    return options


def make_bundle(
    recipes: Recipes, wheelhouse: Wheelhouse, name: str, settings: SmokeOptions, folder: Path, reporter: Reporter
) -> Bundle:
    assert settings.model
    note_secrets_in(settings.model_dump(mode="json"))
    manifest = wheelhouse.required_manifest()
    verified = verify(wheelhouse)
    if verified.problems:
        raise unverified(wheelhouse.folder, verified.problems)
    contents = bundle_contents(wheelhouse.folder, manifest)
    serving = serving_options(settings, manifest.python)
    for warning in [*contents.warnings, *serving.warnings]:
        reporter.warn(warning)
    if Path(settings.model).is_absolute():
        reporter.warn(f"a bundle only names its weights, so it will need the folder {settings.model} on every host")

    adapter = _find_adapter(recipes, wheelhouse, settings, serving, reporter)
    # Every value follows an option. A lone ORG/NAME would make tt-model upload the bundle.
    command = [TOOL, "package-thin", "--out", str(folder / "bundle"), "--name", name, "--python", manifest.python]
    command += ["--weights", settings.model, "--arch-name", adapter.architecture, "--main-class", adapter.main_class]
    command += [*_input_options(folder, contents.wheels), *serving.options]
    texts = {
        **contents.files,
        "model.py": adapter.model_py,
        "command.txt": f"{shlex.join(command)}\n",
    }
    files = [wheelhouse.folder / wheel.file for wheel in contents.wheels]
    refuse_secrets(f"{wheelhouse.folder} is not bundled:", contents.wheels, files, texts, {"command.txt": command})
    _write_inputs(folder, texts, contents.wheels, wheelhouse.folder, verified.levels)
    if not shutil.which(TOOL):
        return Bundle(folder=folder, command=command, bundle=None)
    with reporter.step(f"{TOOL} package-thin") as runner:
        pack(runner, command, folder / "bundle", serving.extra_arguments)
    return Bundle(folder=folder, command=command, bundle=folder / "bundle")
