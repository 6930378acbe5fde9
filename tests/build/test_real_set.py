"""The real ttnn wheel and vLLM sdist, with the miniature plugin and models tree. No card is involved."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.real import ON_THE_REAL_SET
from support.sandbox import PROJECT, write_files
from support.servers import serving_model
from support.wheels import members, venv_with
from tt_wheels.errors import Failed
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import PROBES, QUIET
from tt_wheels.tenstorrent.mock import mock_env
from tt_wheels.tenstorrent.serving import bench
from tt_wheels.tenstorrent.serving.client import DEFAULT_MODEL, Client
from tt_wheels.tenstorrent.serving.server import started

pytestmark = ON_THE_REAL_SET
HAS_CARD = any(os.scandir("/dev/tenstorrent")) if os.access("/dev/tenstorrent", os.R_OK) else False


def test_the_default_run_skips_the_git_recipes_and_delivers_the_rest(real):
    manifest = real.partial["manifest"]
    assert [wheel["name"] for wheel in manifest["wheels"]] == ["ttnn", "vllm", "tt-serving-stack"]
    assert sorted(each["name"] for each in manifest["missing"]) == ["tt-metal-models", "vllm-tt-plugin"]
    assert real.record("ttnn")["route"] == "release" and real.record("ttnn")["size"] <= 98e6
    assert re.fullmatch(r"vllm-0\.26\.0\+empty\.\w+-py3-none-any\.whl", real.record("vllm")["file"])
    assert not [line for line in real.record("vllm")["build_requirements"] if re.match("torch|cmake|.*rust", line)]


def test_the_whole_set_passes_up_to_mock_and_a_mock_is_no_card(real):
    levels = real.levels
    assert real.manifest()["complete"] and len(real.manifest()["wheels"]) == 5
    checks = [check for name in ("install", "import", "mock") for check in levels[name]["checks"]]
    assert {check["status"] for check in checks} == {"passed"}
    assert {"vllm chooses TTPlatform", "P150 asks for one chip of four", "operations find their kernels[n300]"} < {
        c["name"] for c in checks
    }
    assert (
        HAS_CARD
        or [(levels[name]["status"], levels[name]["reason"]) for name in ("device", "serve")]
        == [("not run", "no card")] * 2
    )
    real.run("publish", "--folder=site", "--require=mock", "--allow-private-index")


def test_run_and_only_on_the_mocks_of_the_real_ttnn(real, box):
    box.house.mkdir()
    shutil.copy(real.wheel("ttnn"), box.house)  # alone, since `run` copies every dependency
    script = "import ttnn; print('opened', ttnn.open_mesh_device().get_num_devices())"
    assert "opened 2" in box.start("run", "--mock", "--mesh=P300", "python", "-c", script).communicate()[0]
    again = box.start("run", "--mock", "true")
    assert "install" not in again.communicate()[1] and again.returncode == 0
    levels = box.json("smoke", "--only=mock")["levels"]
    assert [level["level"] for level in levels if level["status"] == "passed"] == ["install", "mock"]


def test_pip_resolves_the_same_wheels(real):
    pip = [sys.executable, "-m", "pip", "--python", venv_with(real.root / "empty"), "install", "--dry-run"]
    pip.append("--use-feature=fast-deps")  # or an index without metadata files costs gigabytes
    output = subprocess.run([*pip, *real.house.glob("*.whl")], check=True, text=True, stdout=subprocess.PIPE).stdout
    chosen = set(output.rpartition("Would install ")[2].split())
    assert {"torch-2.11.0", "transformers-5.12.1", "numpy-1.26.4", f"vllm-{real.record('vllm')['version']}"} < chosen


def test_a_cold_build_by_an_installed_tt_wheels_gives_the_same_bytes(real, box):
    source = box.root / "project"
    for name in ("src", "recipes", "patches"):
        shutil.copytree(PROJECT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    box.commit(source, {name: (PROJECT / name).read_bytes() for name in ("pyproject.toml", "README.md")})
    python = venv_with(box.root / "tool", f"git+{source.as_uri()}", f"deflate=={importlib.metadata.version('deflate')}")
    shutil.rmtree(source)
    env = {**box.env, "TZ": "Pacific/Auckland", "SOURCE_DATE_EPOCH": "1800000000"}
    subprocess.run(
        [python.with_name("tt-wheels"), "build", "ttnn", "vllm", "--no-smoke"],
        cwd=box.root,
        env=env,
        umask=0o077,
        check=True,
    )
    for name in ("ttnn", "vllm"):
        assert box.wheel(name).read_bytes() == real.wheel(name).read_bytes()


def test_the_device_check_runs_to_its_end_on_a_mock_and_fails(venv):
    for cluster, shape, chips in (("p300", None, 2), ("p150x4", (1, 1), 1)):
        with pytest.raises(Failed) as caught:
            device.judge(device.run(venv, mock_env(venv, cluster), shape), Host())
        assert str(caught.value).count("returned only zeros") == 3 * chips


def test_the_unpatched_conftest_would_fail_the_mock_check(venv, real):
    conftest = "models.tt_transformers.conftest"
    env = {**mock_env(venv, "p150x4"), "MESH_DEVICE": "P150", "PYTHONPATH": str(real.root / "tt-metal")}
    assert venv.probe(PROBES / "mesh_fixture.py", env, modules=[conftest]) == {conftest: {"mesh": 4, "fabric": "True"}}
    assert b'"P150"' in members(real.wheel("tt-metal-models"))["models/tt_transformers/conftest.py"]


def test_url_passes_against_transformers_serve(venv, box):
    env = {**box.env, **QUIET, "PYTHONPYCACHEPREFIX": str(venv.request.scratch / "bytecode")}
    command = [venv.folder / "bin/transformers", "serve", DEFAULT_MODEL, "--device=cpu", "--dtype=float32"]
    with started(Runner(), command, env, box.root, 600) as server:
        url = server.client.url
        (serve,) = [level for level in box.json("smoke", "--url", url)["levels"] if level["status"] != "not run"]
    assert {check["name"]: check["status"] for check in serve["checks"]}["chat names Paris"] == "passed"


def test_bench_drives_the_real_vllm_bench_serve(real, box):
    shapes = f"""
        model = "{DEFAULT_MODEL}"
        mesh = "P150"
        shape = [{{ input = 16, output = 8, concurrency = 2, reference.ttft_ms = 22.2 }},
                 {{ input = 4096, output = 8 }}]
    """
    write_files(box.root, {"shapes.toml": shapes})
    box.env["TT_WHEELS_CACHE"] = str(real.cache)  # for its bytecode
    with serving_model(model=DEFAULT_MODEL) as server:
        output = box.run(
            "smoke", real.house, "--url", server.url, "--bench", "--shapes=shapes.toml", "--mesh=P150", "--evidence=."
        )
    ttft, tpot, rate = map(float, re.search(r"16/8 +2 +(\S+) \(published 22.2\) +(\S+) +(\S+)", output).groups())
    assert ttft > 0 and tpot > 0 and rate > 0 and "not run: past the context of 512" in output
    assert server.requests.count("/v1/chat/completions") > 10  # ten measured, after a warm-up


def test_a_bench_whose_requests_are_refused_fails(venv):
    hub = {
        name: value for name, value in os.environ.items() if re.match(r"HF_|SSL_|.*_CA_BUNDLE|.*_(PROXY|proxy)", name)
    }
    with serving_model(model=DEFAULT_MODEL) as server, pytest.raises(Failed, match="only 0 of 5"):
        server.refuses_streams = True
        bench.measure(venv, {**QUIET, **hub}, Client(server.url, 120), DEFAULT_MODEL, bench.Shape(input=8, output=2))
