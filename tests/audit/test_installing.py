"""The audit calls a wheel sound only if both pip and uv install it."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.wheels import PURE, write_wheel
from tt_wheels import api

WHEEL = "demo-1.0.dist-info/WHEEL"
METADATA = "demo-1.0.dist-info/METADATA"
ENTRY_POINTS = "demo-1.0.dist-info/entry_points.txt"
REST_OF_WHEEL = f"Root-Is-Purelib: true\nTag: {PURE}\n"
HEAD = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
REFUSED = {
    "no Wheel-Version": {WHEEL: REST_OF_WHEEL},
    "Wheel-Version 2.0": {WHEEL: f"Wheel-Version: 2.0\n{REST_OF_WHEEL}"},
    "Wheel-Version one": {WHEEL: f"Wheel-Version: one\n{REST_OF_WHEEL}"},
    "an unknown folder in .data": {"demo-1.0.data/lib/a.txt": ""},
    "a file in .data": {"demo-1.0.data/a.txt": ""},
    "a script with no function": {ENTRY_POINTS: "[console_scripts]\nfoo = demo\n"},
    "a script with spaces": {ENTRY_POINTS: "[console_scripts]\nfoo = demo : main\n"},
    "a GUI script with no target": {ENTRY_POINTS: "[gui_scripts]\nfoo\n"},
    "a requirement with no version": {METADATA: f"{HEAD}Requires-Dist: other >=\n"},
    "a requirement with a bad marker": {METADATA: f"{HEAD}Requires-Dist: other; extra = 'a'\n"},
    "METADATA in Latin-1": {METADATA: HEAD.encode() + b"Summary: caf\xe9\n"},
}
UNUSUAL = {
    WHEEL: f"Wheel-Version: 1.1\n{REST_OF_WHEEL}",
    METADATA: f"{HEAD}Requires-Dist: other (>=1) ; extra == 'a'\nProvides-Extra: a\n",
    ENTRY_POINTS: "[console_scripts]\n# a comment\nfoo-bar = demo.cli:App.run [a]\n\n[plugins]\nfoo = demo\n",
    **{f"demo-1.0.data/{scheme}/{scheme}.txt": "x" * 9 for scheme in ("purelib", "platlib", "scripts", "data")},
}


def both_install(wheel):
    commands = [
        [find_uv_bin(), "pip", "install", "--no-config", "--no-cache", "--python", sys.executable],
        [sys.executable, "-m", "pip", "--isolated", "install", "--disable-pip-version-check"],
    ]
    for number, command in enumerate(commands):
        options = ["--no-index", "--target", wheel.parent / str(number), wheel]
        if subprocess.run([*command, *options], capture_output=True).returncode:
            return False
    return True


@pytest.mark.parametrize("mistake", REFUSED)
def test_a_wheel_that_an_installer_refuses_is_not_sound(tmp_path, mistake):
    wheel = write_wheel(tmp_path, REFUSED[mistake], tag=PURE)
    assert not both_install(wheel)
    assert [finding.code for finding in api.audit(wheel).faults] == ["install"]


def test_an_unusual_wheel_that_both_install_is_sound(tmp_path):
    wheel = write_wheel(tmp_path, UNUSUAL, tag=PURE)
    assert both_install(wheel) and api.audit(wheel).sound
