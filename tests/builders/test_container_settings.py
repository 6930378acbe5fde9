"""What reaches the build inside a container, as cibuildwheel's own reader of options tells. No container runs."""

import os
from dataclasses import replace

import pytest
from cibuildwheel.options import CommandLineArguments, Options

from support.sandbox import write_files
from tt_wheels.builders.container.builder import cibuildwheel_env
from tt_wheels.builders.container.network import network_inside
from tt_wheels.network.settings import Index, Settings

AWKWARD = """it's "$(exit 1)" `x` \\ $HOME"""


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        ({}, {"A": AWKWARD, "B": "ours", "C": "project"}),
        ({"CIBW_ENVIRONMENT": "B=user"}, {"A": AWKWARD, "B": "user", "C": None}),
        ({"CIBW_ENVIRONMENT_LINUX": "B=user"}, {"A": AWKWARD, "B": "user", "C": None}),
    ],
)
def test_our_variables_beat_the_projects_table_and_the_users_beat_ours(tmp_path, monkeypatch, users, expected):
    table = '[tool.cibuildwheel.environment]\nA = "project"\nB = "project"\nC = "project"\n'
    write_files(tmp_path, {"pyproject.toml": table})
    monkeypatch.setattr(os, "environ", users)
    env = cibuildwheel_env({"A": AWKWARD, "B": "ours"})
    arguments = replace(CommandLineArguments.defaults(), package_dir=tmp_path)
    inside = Options("linux", arguments, env).build_options("cp312-manylinux_x86_64").environment.as_dictionary({})
    assert {name: inside.get(name) for name in expected} == expected


def test_indexes_and_proxies_are_passed_on_unless_they_are_out_of_reach_or_hold_a_login(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    mirror, local = "https://mirror.invalid/simple", "http://127.0.0.1:1/simple"
    others = [Index(local), Index("https://me:hunter2@private.invalid/simple")]
    env = {"HOME": str(tmp_path), "HTTPS_PROXY": "http://proxy.invalid:3128", "http_proxy": "localhost:3128"}
    settings = Settings(Index(mirror), others, {}, env, [])

    network = network_inside(settings, "podman")
    assert network.variables["PIP_INDEX_URL"] == mirror
    assert network.variables["https_proxy"] == env["HTTPS_PROXY"]
    assert not {"PIP_EXTRA_INDEX_URL", "http_proxy"} & network.variables.keys()
    assert len(network.problems) == 3 and "hunter2" not in repr(network)

    network = network_inside(settings, "podman; create_args: --network=host")
    assert network.variables["PIP_EXTRA_INDEX_URL"] == local
    assert network.variables["http_proxy"] == "localhost:3128"
