"""The small probes that need ttnn, and open no mesh."""

import math

from tt_wheels.smoke.contents import modules_matching
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.forked import Probe
from tt_wheels.tenstorrent import mock
from tt_wheels.tenstorrent.environment import PROBES

HOST_TENSOR = "host tensor"
MESH_FIXTURE = "mesh fixture"
FIXTURE_CLUSTER = "p150x4"
_CONFTESTS = ("models.tt_transformers.conftest", "models.ttt_compat.conftest")


def host_tensor() -> Probe:
    return Probe(PROBES / "host_tensor.py", arguments={"value": math.pi})


def mesh_fixture(venv: Venv) -> Probe:
    wheel = venv.request.wheels["tt-metal-models"]
    modules = []
    for name in _CONFTESTS:
        modules += modules_matching(wheel.path, name)
    env = {**mock.mock_env(venv, FIXTURE_CLUSTER), "MESH_DEVICE": "P150"}
    return Probe(PROBES / "mesh_fixture.py", env, {"modules": modules})
