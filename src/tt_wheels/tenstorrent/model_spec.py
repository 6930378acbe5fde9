"""`tt-wheels model`: a `[model.NAME]` table from Tenstorrent's release spec."""

import datetime
import difflib
import json
import re
import tempfile
import textwrap
import tomllib
import zipfile
from pathlib import Path
from typing import Annotated

import tomlkit
from packaging.utils import canonicalize_name
from pydantic import Field, JsonValue, ValidationError
from tomlkit.items import Array, String

from tt_wheels.errors import BadInput, Failed
from tt_wheels.network import index
from tt_wheels.recipe.model import SITE_PACKAGES, ServedModel
from tt_wheels.records import Record
from tt_wheels.system.python import Target
from tt_wheels.system.reporter import Reporter

_PROJECT = "tenstorrent"
_FOLDER = "tenstorrent/modelhub/"
_SPEC = "release_model_spec.json"
_OVERRIDES = "model_support_overrides.toml"
_ENGINE = "vLLM"
_FIRST_WITH_PLUGIN = (0, 21)
# The spec's paths are those of Tenstorrent's image. The longer one comes first.
_IMAGE_PATHS = {"../../tt-metal/tt_metal/": f"{SITE_PACKAGES}/ttnn/tt_metal/", "../../tt-metal/": f"{SITE_PACKAGES}/"}


class _DeviceSpec(Record):
    default_impl: bool = False
    vllm_args: dict[str, JsonValue] = {}


class Entry(Record):
    """How Tenstorrent serves one model on one device."""

    device_model_spec: _DeviceSpec
    env_vars: dict[str, JsonValue] = {}
    hf_weights_repo: str | None = None
    tt_metal_commit: str | None = None
    vllm_commit: str | None = None
    version: str | None = None
    status: str | None = None


class _Engines(Record):
    implementations: Annotated[dict[str, Entry], Field(alias=_ENGINE)] = {}


class _Override(Record):
    """Tenstorrent's own correction of its spec. Without a device, it holds for all."""

    model: str
    device: str | None = None
    reason: str
    details: str = ""
    verified_on: str | datetime.date = "an unknown day"


class _Overrides(Record):
    override: list[_Override] = []


class Spec(Record):
    release_version: str = "unknown"
    model_specs: dict[str, dict[str, _Engines]]
    overrides: list[_Override] = []

    def known_fault(self, repository: str, device: str) -> _Override | None:
        for override in self.overrides:
            is_for_device = not override.device or override.device.upper() == device
            if override.reason == "broken" and override.model == _last_part(repository) and is_for_device:
                return override
        return None

    def entries(self) -> dict[str, dict[str, dict[str, Entry]]]:
        """Return the vLLM entries for Tenstorrent's own devices, by repository, device and implementation."""
        found: dict[str, dict[str, dict[str, Entry]]] = {}
        for repository, devices in self.model_specs.items():
            for device, engines in devices.items():
                if engines.implementations and device not in ("GPU", "CPU"):
                    found.setdefault(repository, {})[device] = engines.implementations
        return found


class ModelTable(Record):
    name: str
    model: ServedModel
    validated_with: dict[str, str | None]
    remarks: list[str]


def _parsed(content: bytes, place: str) -> Spec:
    next_step = "Give release_model_spec.json from the root of tenstorrent/tt-inference-server with --spec."
    try:
        return Spec.model_validate(json.loads(content))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"]))
        raise BadInput(f"{place} is not a release spec: {key}: {error['msg']}", next_step) from None
    except ValueError as error:
        raise BadInput(f"{place} is not JSON: {error}", next_step) from None


def read_spec(folder: Path | zipfile.Path, name: str) -> Spec:
    """Read a spec, with the overrides that lie beside it."""
    spec = _parsed((folder / name).read_bytes(), str(folder / name))
    beside = folder / _OVERRIDES
    if not beside.is_file():
        return spec
    try:
        overrides = _Overrides.model_validate(tomllib.loads(beside.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise BadInput(f"{beside} cannot be read: {error}", "Give --spec a spec in another folder.") from None
    return spec.model_copy(update={"overrides": overrides.override})


def download_spec(reporter: Reporter, target: Target) -> Spec:
    """Return the spec that the newest wheel of Tenstorrent's own command line holds. Nothing of it is run."""
    with reporter.step(f"download {_PROJECT}") as runner, tempfile.TemporaryDirectory() as scratch:
        version = index.newest_version(runner, target, _PROJECT)
        release = index.find_release(runner, target, _PROJECT, version, binary=True)
        file, _ = index.fetch(runner, release, Path(scratch), binary=True, sha256=None)
        with zipfile.ZipFile(Path(scratch, file)) as wheel:
            if _FOLDER + _SPEC not in wheel.namelist():
                raise Failed(f"{file} has no {_FOLDER}{_SPEC}", "Give a release_model_spec.json with --spec.")
            return read_spec(zipfile.Path(wheel, _FOLDER), _SPEC)


def _last_part(repository: str) -> str:
    return repository.rpartition("/")[2]


def find_repository(spec: Spec, typed: str) -> str:
    """Return the repository of that whole name or, as Tenstorrent's own tools do, of the same last part."""
    known = list(spec.entries())
    matches = [name for name in known if name.lower() == typed.lower()]
    matches += [name for name in known if _last_part(name).lower() == _last_part(typed).lower()]
    if matches:
        return matches[0]
    by_last_part = {_last_part(name).lower(): name for name in known}
    close = difflib.get_close_matches(_last_part(typed).lower(), by_last_part, n=3, cutoff=0)
    nearest = ", ".join(by_last_part[part] for part in close) or "none"
    raise BadInput(
        f"Tenstorrent's release {spec.release_version} serves no {typed} with vLLM; the nearest are {nearest}",
        "Choose one of them, or write the [model.NAME] table yourself.",
    )


def find_device(spec: Spec, repository: str, typed: str) -> str:
    """Return the device of that name or, failing that, the device that is served with that mesh."""
    devices = spec.entries()[repository]
    if typed.upper() in devices:
        return typed.upper()
    for device, implementations in devices.items():
        if any(str(entry.env_vars.get("MESH_DEVICE")).lower() == typed.lower() for entry in implementations.values()):
            return device
    nearest_first = difflib.get_close_matches(typed.upper(), devices, n=len(devices), cutoff=0)
    raise BadInput(
        f"Tenstorrent's release {spec.release_version} does not serve {repository} on {typed}",
        f"Choose from {', '.join(nearest_first)}.",
    )


def refuse_if_broken(spec: Spec, repository: str, device: str) -> None:
    fault = spec.known_fault(repository, device)
    if not fault:
        return
    others = [other for other in spec.entries()[repository] if not spec.known_fault(repository, other)]
    next_step = f"To get the table all the same, give --spec a spec with no {_OVERRIDES} beside it."
    if others:
        next_step = f"Choose from {', '.join(others)}. {next_step}"
    raise Failed(
        f"Tenstorrent marks {repository} on {device} as broken, as seen on {fault.verified_on}: {fault.details}",
        next_step,
    )


def default_implementation(implementations: dict[str, Entry]) -> str:
    defaults = [name for name, entry in implementations.items() if entry.device_model_spec.default_impl]
    return [*defaults, *implementations][0]


def _as_text(value: JsonValue) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    for image_path, installed in _IMAGE_PATHS.items():
        value = value.replace(image_path, installed)
    return value


def _serve_args(entry: Entry) -> list[str]:
    options = {key.replace("_", "-"): value for key, value in entry.device_model_spec.vllm_args.items()}
    options.pop("model", None)
    arguments = []
    for key, value in options.items():
        if value is True:
            arguments.append(f"--{key}")
        elif value is not False and value is not None:
            arguments += [f"--{key}", _as_text(value)]
    return arguments


def _uses_the_plugin(entry: Entry) -> bool:
    """No field tells. Entries seem to name the plugin's commits from version 0.21 on."""
    return tuple(map(int, re.findall(r"\d+", entry.version or ""))) >= _FIRST_WITH_PLUGIN


def _remarks(spec: Spec, repository: str, device: str, implementation: str) -> list[str]:
    implementations = spec.entries()[repository][device]
    entry = implementations[implementation]
    whose = "probably of the plugin" if _uses_the_plugin(entry) else "probably of Tenstorrent's old fork of vLLM"
    remarks = [
        f"{repository} on {device}, from Tenstorrent's release {spec.release_version} "
        f"(implementation {implementation}, status {entry.status or 'unknown'}).",
        f"Validated with tt-metal {entry.tt_metal_commit or 'unknown'} and the vLLM commit "
        f"{entry.vllm_commit or 'unknown'}, which is {whose}.",
        "This file moves no pin. With other commits, the adapter may refuse some of these arguments.",
    ]
    others = [name for name in implementations if name != implementation]
    if others:
        remarks.append(f"The spec also has the implementation {', '.join(others)}.")
    return remarks


def model_table(spec: Spec, repository: str, device: str, implementation: str) -> ModelTable:
    entry = spec.entries()[repository][device][implementation]
    weights = entry.hf_weights_repo or repository
    env = {name: _as_text(value) for name, value in entry.env_vars.items() if value is not None}
    mesh = env.pop("MESH_DEVICE", device)
    if env.get("HF_MODEL") == weights:  # the server gets it from `weights`
        del env["HF_MODEL"]
    table = {"weights": weights, "mesh": mesh, "serve-args": _serve_args(entry), "env": env}
    return ModelTable(
        name=canonicalize_name(_last_part(repository)),
        model=ServedModel.model_validate(table),
        validated_with={"tt_metal_commit": entry.tt_metal_commit, "vllm_commit": entry.vllm_commit},
        remarks=_remarks(spec, repository, device, implementation),
    )


def _one_option_a_line(arguments: list[str]) -> Array:
    lines: list[list[String]] = []
    for argument in arguments:
        if argument.startswith("--"):
            lines.append([])
        is_json = '"' in argument and "'" not in argument and argument.isprintable()
        lines[-1].append(tomlkit.string(argument, literal=is_json))
    array = tomlkit.array()
    for line in lines:
        array.add_line(*line)
    array.add_line(indent="")
    return array


def as_recipe_file(table: ModelTable) -> str:
    document = tomlkit.document()
    for remark in table.remarks:
        for line in textwrap.wrap(remark, 100, break_on_hyphens=False):
            document.add(tomlkit.comment(line))
    fields = {**table.model.model_dump(exclude_defaults=True), "serve-args": _one_option_a_line(table.model.serve_args)}
    document.update({"format": 1, "model": {table.name: fields}})
    return tomlkit.dumps(document)
