"""The settings that choose packages take effect, and the others never reach uv."""

import os
import tomllib

import pytest

from support.sandbox import CLOSED_PORT, write_files
from support.wheels import PURE, python_312, write_wheel
from tt_wheels.errors import BadInput
from tt_wheels.network import index
from tt_wheels.network.settings import build_constraint_files, resolver_inputs
from tt_wheels.network.uv import make_venv, resolve, uv
from tt_wheels.smoke.environment.install import install_locked
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target


@pytest.fixture
def user(tmp_path, monkeypatch):
    """Return a function that sets variables and files. pip's settings name a folder with three releases of `dep`."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "XDG_")):
            monkeypatch.delenv(name)
    home = tmp_path / "my [home]"
    for version in ("1.0", "2.0", "3.0rc1"):
        write_wheel(tmp_path / "links", {"dep.py": ""}, name="dep", version=version, tag=PURE)
    monkeypatch.chdir(write_files(home, {"bounds.txt": "dep<2\n"}))

    def configure(variables, files):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        write_files(home, files)

    configure({"XDG_CONFIG_HOME": home / "config", "PIP_CONFIG_FILE": home / "pip.conf"}, {})
    configure({"UV_CACHE_DIR": tmp_path / "uv", "TT_WHEELS_CACHE": tmp_path / "cache", "UV_HTTP_RETRIES": 0}, {})
    configure({"PIP_INDEX_URL": f"http://127.0.0.1:{CLOSED_PORT}", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": "../links"}, {})
    return configure


def installed_version(tmp_path):
    process = resolve(Runner(), python_312(), ["dep"], cwd=tmp_path)
    assert process.ok, process.output
    python = make_venv(Runner(), python_312(), tmp_path / "venv")
    install_locked(Runner(), python, tomllib.loads(process.stdout), tmp_path)
    (info,) = tmp_path.glob("venv/lib/*/site-packages/*.dist-info")
    return info.stem.removeprefix("dep-")


CHOICES = {
    "UV_CONSTRAINT": ({"UV_CONSTRAINT": "bounds.txt"}, {}, "1.0"),
    "PIP_CONSTRAINT": ({"PIP_CONSTRAINT": "bounds.txt"}, {}, "1.0"),
    "pip's constraint": ({}, {"pip.conf": "[install]\nconstraint = bounds.txt\n"}, "1.0"),
    "uv's constraint": ({}, {"uv.toml": 'constraint-dependencies = ["dep<2"]\n'}, "1.0"),
    "PIP_PRE": ({"PIP_PRE": "yes"}, {}, "3.0rc1"),
    "the stronger uv.toml": (
        {},
        {"config/uv/uv.toml": 'resolution = "highest"\nprerelease = "allow"\n', "uv.toml": 'resolution = "lowest"\n'},
        "1.0",
    ),
    "a folder beside uv.toml": (
        {"PIP_FIND_LINKS": ""},
        {"config/uv/uv.toml": 'no-index = true\nfind-links = ["../../../links"]\n'},
        "2.0",
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_a_setting_that_chooses_packages_takes_effect_and_changes_the_key(user, tmp_path, name):
    before = resolver_inputs()
    variables, files, version = CHOICES[name]
    user(variables, files)
    assert installed_version(tmp_path) == version
    assert resolver_inputs() != before


def test_settings_for_the_users_own_installs_change_nothing(user, tmp_path):
    before = resolver_inputs()
    switches = ["REQUIRE_HASHES", "SYSTEM_PYTHON", "VENV_SEED", "MANAGED_PYTHON", "NO_BUILD_ISOLATION", "NO_SUCH_THING"]
    variables = {f"UV_{name}": 1 for name in switches}
    variables |= {"UV_WORKING_DIR": "nowhere", "UV_OVERRIDE": "bounds.txt", "UV_PYTHON": "3.3", "PIP_TARGET": "there"}
    config = 'required-version = "<0.1"\noverride-dependencies = ["dep<2"]\n[pip]\ntarget = "there"\n'
    config += 'require-hashes = true\nno-emit-package = ["dep"]\noutput-file = "out.txt"\npython-version = "3.3"\n'
    user(variables, {"uv.toml": config, "../uv.toml": config})
    assert installed_version(tmp_path) == "2.0"
    assert resolver_inputs() == before


def test_no_binary_shapes_the_lock_but_not_the_sets_own_wheels(user, tmp_path):
    user({"PIP_NO_BINARY": ":all:"}, {})
    assert not resolve(Runner(), python_312(), ["dep"]).ok
    assert index.find_release(Runner(), Target("3.12"), "dep", "1.0", binary=True).wheels
    python = make_venv(Runner(), python_312(), tmp_path / "venv")
    uv(Runner(), "pip", "install", "--python", python, tmp_path / f"links/dep-1.0-{PURE}.whl")
    assert list(tmp_path.glob("venv/lib/*/site-packages/dep.py"))


@pytest.mark.parametrize(
    ("variables", "files", "is_bound"),
    [
        ({"UV_BUILD_CONSTRAINT": "bounds.txt"}, {}, True),
        ({"PIP_BUILD_CONSTRAINT": "bounds.txt"}, {}, True),
        ({}, {"pip.conf": "[global]\nbuild-constraint = bounds.txt\n"}, True),
        ({}, {"uv.toml": 'build-constraint-dependencies = ["dep<2"]\n'}, True),
        ({"PIP_CONSTRAINT": "bounds.txt", "UV_CONSTRAINT": "bounds.txt"}, {}, False),
    ],
)
def test_build_constraints_are_gathered_from_uv_and_pip(user, tmp_path, monkeypatch, variables, files, is_bound):
    user(variables, files)
    found = build_constraint_files()
    assert ("dep<2" in resolver_inputs()["UV_BUILD_CONSTRAINT"]) == is_bound
    monkeypatch.chdir(tmp_path)
    assert [(tmp_path / file).read_text() for file in found] == ["dep<2\n"] * is_bound


@pytest.mark.parametrize(
    ("variables", "files", "named"),
    [({"PIP_CONSTRAINT": "gone.txt"}, {}, "gone.txt"), ({}, {"uv.toml": 'index = "a text"\n'}, "uv.toml")],
)
def test_a_broken_setting_is_named(user, variables, files, named):
    user(variables, files)
    with pytest.raises(BadInput, match=named):
        resolver_inputs()
