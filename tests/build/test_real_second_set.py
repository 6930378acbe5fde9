"""A second set of the real ttnn and vLLM: the miniatures in upstream's newest shapes, and both example extensions."""

import contextlib
import copy
import tomllib

import pytest

from support.real import ON_THE_REAL_SET
from support.sandbox import PROJECT, need
from support.wheels import run_python, uv
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata

pytestmark = ON_THE_REAL_SET
IMPORTS = """
import {}
files = {{line.split()[-1] for line in open("/proc/self/maps")}}
copies = [len([file for file in files if library in file]) for library in ("libtorch_cpu", "libtt_metal")]
print(copies, tt_torch_tiles.tiled_bytes(torch.ones(33, 32)), tt_torch_tiles.compiled_against)
"""
IMPORTS_WITHOUT_TORCH = """
import {}
mapped = {{line.split()[-1] for line in open("/proc/self/maps") if "libtt_metal" in line}}
print(len(mapped), tt_tiles.tile_bytes())
"""


@pytest.fixture(scope="module")
def second(real):
    need("g++")
    box = copy.deepcopy(real)
    box.house = real.root / "second/wheelhouse"
    options = ["-w", box.house, "--pin=tt-metal-models=0.80.0"]
    options += [f"--recipes={PROJECT}/examples/{name}-extension" for name in ("torch", "ttnn")]
    for miniature, recipe in (("tt-metal", "tt-metal-models"), ("vllm-tt-plugin", "vllm-tt-plugin")):
        checkout = real.root / "second" / miniature
        box.git(box.root, "clone", miniature, checkout)
        box.make_newest(checkout, miniature)
        options.append(f"--source={recipe}={checkout}")
    box.levels = {level["level"]: level for level in box.json("build", "--up-to=mock", *options)["levels"]}
    return box


@contextlib.contextmanager
def added(venv, wheel):
    uv("pip", "install", "--quiet", "--no-deps", "--python", venv.python, wheel)
    try:
        yield
    finally:
        uv("pip", "uninstall", "--quiet", "--python", venv.python, wheel.name.partition("-")[0])


def test_upstreams_newest_shapes_pass_up_to_mock(second):
    checks = {check["name"]: check["status"] for check in second.levels["mock"]["checks"]}
    assert second.levels["mock"]["status"] == checks["P150 asks for one chip of four"] == "passed"
    assert "import: TTLlamaForCausalLM" in str(second.levels["import"]["notes"])


def test_an_extension_shares_the_libraries_of_the_locked_torch_and_of_ttnn(second, venv):
    packages = tomllib.loads((second.house / "pylock.toml").read_text())["packages"]
    (torch,) = [package["version"] for package in packages if package["name"] == "torch"]
    assert second.record("tt-torch-tiles")["size"] < 2_000_000
    assert second.record("tt-torch-tiles")["built_against"]["torch"]["version"] == torch
    with added(venv, second.wheel("tt-torch-tiles")):
        for order in ("tt_torch_tiles, torch, ttnn", "ttnn, torch, tt_torch_tiles"):
            assert run_python(venv.python, IMPORTS.format(order)).splitlines()[-1] == f"[1, 1] 8192 {torch}"


def test_an_extension_on_ttnn_alone_shares_its_library_and_requires_its_release(second, venv):
    assert second.record("tt-tiles")["size"] < 1_000_000
    assert f"ttnn=={second.record('ttnn')['version']}" in requirements(read_metadata(second.wheel("tt-tiles")))
    with added(venv, second.wheel("tt-tiles")):
        for order in ("tt_tiles, ttnn", "ttnn, tt_tiles"):
            printed = run_python(venv.python, IMPORTS_WITHOUT_TORCH.format(order))
            assert printed.splitlines()[-1] == "1 {'bfloat16': 2048, 'float32': 4096}"
