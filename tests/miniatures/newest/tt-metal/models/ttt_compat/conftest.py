import os

import pytest
import ttnn


@pytest.fixture
def device_params(request, galaxy_type):
    params = dict(request.param)
    mesh_device = request.node.callspec.params.get("mesh_device")
    if not mesh_device:
        mesh_device = {"N150": (1, 1), "N300": (1, 2)}.get(os.environ.get("MESH_DEVICE"), len(ttnn.get_device_ids()))
    if mesh_device in ((1, 1), 1):
        params["fabric_config"] = None
    return params
