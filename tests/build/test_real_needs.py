"""Real backends that need `build-requires` and `config-settings`."""

import pytest

from support.sandbox import need, write_files
from support.wheels import members

pytestmark = pytest.mark.real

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
