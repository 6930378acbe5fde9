"""A second set of the real ttnn and vLLM: the miniatures in upstream's newest shapes, and an extension on torch."""

import copy
import tomllib

import pytest

from support.real import ON_THE_REAL_SET
from support.sandbox import PROJECT, need
from support.wheels import run_python, uv

pytestmark = ON_THE_REAL_SET
IMPORTS = """
import {}
files = {{line.split()[-1] for line in open("/proc/self/maps")}}
copies = [len([file for file in files if library in file]) for library in ("libtorch_cpu", "libtt_metal")]
print(copies, tt_torch_tiles.tiled_bytes(torch.ones(33, 32)), tt_torch_tiles.compiled_against)
"""


@pytest.fixture(scope="module")
def second(real):
    need("g++")
    box = copy.deepcopy(real)
    box.house = real.root / "second/wheelhouse"
    options = ["-w", box.house, "--recipes", PROJECT / "examples/torch-extension", "--pin=tt-metal-models=0.80.0"]
    for miniature, recipe in (("tt-metal", "tt-metal-models"), ("vllm-tt-plugin", "vllm-tt-plugin")):
        checkout = real.root / "second" / miniature
        box.git(box.root, "clone", miniature, checkout)
        box.make_newest(checkout, miniature)
        options.append(f"--source={recipe}={checkout}")
    box.levels = {level["level"]: level for level in box.json("build", "--up-to=mock", *options)["levels"]}
    return box


def test_upstreams_newest_shapes_pass_up_to_mock(second):
    checks = {check["name"]: check["status"] for check in second.levels["mock"]["checks"]}
    assert second.levels["mock"]["status"] == checks["P150 asks for one chip of four"] == "passed"
    assert "import: TTLlamaForCausalLM" in str(second.levels["import"]["notes"])


def test_an_extension_shares_the_libraries_of_the_locked_torch_and_of_ttnn(second, venv):
    packages = tomllib.loads((second.house / "pylock.toml").read_text())["packages"]
    (torch,) = [package["version"] for package in packages if package["name"] == "torch"]
    assert second.record("tt-torch-tiles")["size"] < 2_000_000
    assert second.record("tt-torch-tiles")["built_against"]["torch"]["version"] == torch
    uv("pip", "install", "--quiet", "--no-deps", "--python", venv.python, second.wheel("tt-torch-tiles"))
    try:
        for order in ("tt_torch_tiles, torch, ttnn", "ttnn, torch, tt_torch_tiles"):
            assert run_python(venv.python, IMPORTS.format(order)).splitlines()[-1] == f"[1, 1] 8192 {torch}"
    finally:
        uv("pip", "uninstall", "--quiet", "--python", venv.python, "tt-torch-tiles")
