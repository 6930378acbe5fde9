"""A bundle of the real ttnn and vLLM, installed and served by the scripts of a stand-in for tt-model."""

import copy
import json
import shutil
import subprocess

from support.real import ON_THE_REAL_SET, in_its_cache
from support.sandbox import write_files
from support.wheels import SCRIPTS, python_312, uv
from tt_wheels.smoke.environment.bytecode import KeptBytecode
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent.mock import mock_env
from tt_wheels.tenstorrent.serving.server import started

pytestmark = ON_THE_REAL_SET
TABLE = """
[model.mine]
weights = "{weights}"
mesh = "P150"
serve-args = ["--max-model-len", "256", "--additional-config", '{{"tt": {{"trace_mode": "none"}}}}']
"""


def test_an_installed_bundle_serves_on_the_mock(real, venv, tiny_llama, tmp_path):
    box = copy.deepcopy(real)
    box.stand_in_for("tt-model")
    write_files(tmp_path, {"mine.toml": TABLE.format(weights=tiny_llama.folder)})
    box.run("bundle", "--recipes", tmp_path, "--model=mine", "-o", tmp_path / "out")
    bundle = tmp_path / "out/bundle"
    env = {**box.env, "PATH": f"{SCRIPTS}:{box.env['PATH']}"}
    subprocess.run(["bash", bundle / "install.sh", python_312()], env=env, check=True)
    uv("pip", "check", "--python", bundle / "venv/bin/python")

    host = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", **mock_env(venv, "p150")}
    bytecode = KeptBytecode(tmp_path / "bytecode")  # compiling torch and vLLM anew would double the server's start
    with in_its_cache(real):
        bytecode.link_installed(bundle / "venv/lib/python3.12/site-packages")
    host["PYTHONPYCACHEPREFIX"] = str(bytecode.prefix)
    with started(Runner(), ["bash", bundle / "run.sh"], host, tmp_path, 300) as server:
        request = {"model": tiny_llama.folder, "prompt": [5, 6, 7], "max_tokens": 4, "ignore_eos": True}
        answer = json.loads(server.client.call("/v1/completions", request))
    assert answer["usage"]["completion_tokens"] == 4
    shutil.rmtree(bundle)
