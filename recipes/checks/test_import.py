"""The wheels import, load only their own libraries, and write nothing."""

import math
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from quiet import PROBES, QUIET
from tt_wheels.globs import matches_any
from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import Venv
from tt_wheels.wheel import policy
from tt_wheels.wheel.binaries import installed_path
from tt_wheels.wheel.elf import Elf, is_host_elf_file, read_elf


@dataclass(frozen=True)
class Loaded:
    errors: dict[str, str]
    ours: dict[Path, Elf]
    """The libraries that our wheels ship."""
    by_name: dict[str, dict[Path, Elf]]
    """All that the process has mapped, by soname and by file name."""


def _top_level(members: list[str]) -> list[str]:
    """For a wheel whose recipe names no imports."""
    found = (re.fullmatch(r"([A-Za-z_]\w*)(/__init__\.py|\.py|(\.[\w-]+)?\.so)", name) for name in members)
    return sorted({match[1] for match in found if match and not match[0].startswith(f"lib{match[1][3:]}.so")})


@pytest.fixture(scope="module")
def loaded(venv: Venv, smoke: SmokeRequest) -> Loaded:
    modules = []
    libraries: list[Path] = []
    for wheel in smoke.wheels.values():
        with zipfile.ZipFile(wheel.path) as archive:
            members = [installed_path(name) for name in archive.namelist()]
        if set(wheel.imports_need) <= smoke.wheels.keys():
            modules += wheel.imports or _top_level(members)
        libraries += filter(is_host_elf_file, [venv.site_packages / name for name in members if ".so" in name])
    extensions = [str(path) for path in libraries if re.search(r"\.(cpython-312-.*|abi3)\.so$", path.name)]
    answer = venv.probe(PROBES / "imports.py", QUIET, modules=modules, extensions=extensions)
    by_name: dict[str, dict[Path, Elf]] = defaultdict(dict)
    for path in filter(is_host_elf_file, map(Path, answer["mapped"])):
        elf = read_elf(path, str(path))
        for name in {path.name, elf.soname or path.name}:
            by_name[name][path] = elf
    return Loaded(answer["errors"], {path.resolve(): read_elf(path, str(path)) for path in libraries}, by_name)


def test_modules_import(loaded: Loaded, smoke: SmokeRequest) -> None:
    assert not loaded.errors, "\n".join(f"{module} does not import: {error}" for module, error in loaded.errors.items())
    for name, wheel in smoke.wheels.items():
        if lacking := set(wheel.imports_need) - smoke.wheels.keys():
            pytest.skip(f"those of {name} need {', '.join(sorted(lacking))} in the set")


def test_libraries_come_from_the_venv(loaded: Loaded, venv: Venv, smoke: SmokeRequest) -> None:
    excluded = [glob for wheel in smoke.wheels.values() for glob in wheel.exclude]
    queue = [(path, elf) for path, elf in loaded.ours.items() if path in loaded.by_name[path.name]]
    seen, strays = {path for path, _ in queue}, []
    for needer, elf in queue:
        for name in (Path(library).name for library in elf.needed):
            if policy.host_supplies(name) or policy.is_libpython(name) or matches_any(name, excluded):
                continue
            for path, found in loaded.by_name[name].items():
                if not path.is_relative_to(venv.folder.resolve()):
                    strays.append(f"{needer.name} loads {name} from outside the venv: {path}")
                elif path not in seen:
                    seen.add(path)
                    queue.append((path, found))
    assert not strays, "\n".join([*strays[:10], "`tt-wheels repair` vendors such libraries."])


def test_each_library_is_loaded_once(loaded: Loaded) -> None:
    # Extensions of different packages may share a file name; they have no soname, or one that nothing needs.
    needed = {library for elf in loaded.ours.values() for library in elf.needed}
    names = {elf.soname or path.name for path, elf in loaded.ours.items()} & needed
    twice = [
        f"{name} is loaded from {' and '.join(map(str, loaded.by_name[name]))}"
        for name in sorted(names)
        if len(loaded.by_name[name]) > 1
    ]
    assert not twice, "\n".join(twice)


@pytest.mark.needs("ttnn")
def test_ttnn_computes_a_value(venv: Venv) -> None:
    answer = venv.probe(PROBES / "host_tensor.py", QUIET, value=math.pi)
    assert answer == [3.140625], f"pi as bfloat16 read back as {answer}, not 3.140625"


@pytest.mark.needs("vllm", "vllm-tt-plugin", "ttnn")
def test_vllm_chooses_TTPlatform(venv: Venv) -> None:
    answer = venv.probe(PROBES / "vllm_platform.py", QUIET)
    cause = answer["plugins"].get("tt", "is missing")
    assert answer["platform"] == "TTPlatform", (
        f"vLLM chose {answer['platform']}, not TTPlatform: the entry point `tt` of vllm.platform_plugins {cause}"
    )


def test_site_packages_is_untouched(venv: Venv, loaded: Loaded) -> None:
    written = venv.written()
    assert not written, f"importing wrote into site-packages: {', '.join(written[:10])}"
