"""The extension example on the real ttnn, and real backends that need `build-requires` and `config-settings`."""

import shutil

import pytest

from support.sandbox import PROJECT, need, write_files
from support.wheels import members, run_python, venv_with

pytestmark = pytest.mark.real

IMPORTS = """
import {}
mapped = {{line.split()[-1] for line in open("/proc/self/maps") if "libtt_metal" in line}}
print(len(mapped), tt_tiles.tile_bytes())
"""


def test_the_extension_example_links_the_sets_ttnn(box):
    need("g++")
    example = shutil.copytree(PROJECT / "examples/ttnn-extension", box.root / "example")
    build = ["build", "ttnn", "tt-tiles", "--recipes", example]
    assert box.json(*build, "--up-to=import")["levels"][1]["status"] == "passed"
    assert box.record("tt-tiles")["size"] < 1_000_000
    metadata = next(data for name, data in members(box.wheel("tt-tiles")).items() if name.endswith("/METADATA"))
    assert f"Requires-Dist: ttnn=={box.record('ttnn')['version']}\n" in metadata.decode()

    python = venv_with(box.root / "venv", box.wheel("ttnn"), box.wheel("tt-tiles"))
    for order in ("tt_tiles, ttnn", "ttnn, tt_tiles"):
        assert run_python(python, IMPORTS.format(order)).splitlines()[-1] == "1 {'bfloat16': 2048, 'float32': 4096}"
    shutil.rmtree(box.root / "venv")

    shutil.rmtree(box.cache)


MESON = {
    "pyproject.toml": """
[build-system]
requires = ["meson-python", "ninja"]
build-backend = "mesonpy"
[project]
name = "greeter"
version = "1.0"
""",
    "meson.build": """
project('greeter')
module = configure_file(input: 'greeter.py.in', output: 'greeter.py', configuration: {'WORD': get_option('word')})
import('python').find_installation().install_sources(module)
""",
    "meson_options.txt": "option('word', type: 'string', value: 'default')\n",
    "greeter.py.in": "WORD = '@WORD@'\n",
}
RECIPES = """
[source.pyyaml]
version = "5.4.1"
[recipe.pyyaml]
build-requires = ["cython<3"]
env = { CFLAGS = "-O0" }

[source.greeter]
path = "../greeter"
[recipe.greeter]
config-settings = { setup-args = ["-Dword=chosen"] }
"""


def test_old_pyyaml_builds_with_a_bound_and_meson_takes_an_option(box):
    need("gcc")
    write_files(box.root / "greeter", MESON)
    write_files(box.root, {"recipes/own.toml": RECIPES})
    box.run("build", "--no-smoke", "--no-shipped-recipes", "--recipes=recipes")
    assert any(line.startswith("cython==0.29") for line in box.record("pyyaml")["build_requirements"])
    assert members(box.wheel("greeter"))["greeter.py"] == b"WORD = 'chosen'\n"
