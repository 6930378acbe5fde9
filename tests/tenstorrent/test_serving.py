"""What a server is started with, and how long it is waited for. A toy stands for vLLM, and no card is involved."""

import contextlib
import json
import math
import sys
from pathlib import Path

import pytest

from support.cards import made_up
from support.sandbox import write_files
from support.wheels import PURE, write_wheel
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import SmokeRequest, WheelUnderTest
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent.serving import bench, on_card, variables
from tt_wheels.tenstorrent.serving.server import started

SERVE = """
import http.server, json, os, sys
held = [open(file) for file in os.environ.get("OPEN", "").split()]
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        models = [{"id": "nickname", "root": "team/model"}]
        self.wfile.write(json.dumps({"arguments": sys.argv[1:], "env": dict(os.environ), "data": models}).encode())
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Echo).serve_forever()
"""
BENCH = """
import json, os, sys
if sys.argv[1] == "bench":
    json.dump({"arguments": sys.argv[1:], "env": dict(os.environ)}, open(sys.argv[0] + ".json", "w"))
    figures = {"completed": 5, "median_ttft_ms": 1, "median_tpot_ms": 1, "output_throughput": 1}
    json.dump(figures, open("result.json", "w"))
    sys.exit()
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setenv("TT_WHEELS_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"venv/bin/vllm": f"#!{sys.executable} -S\n{BENCH}{SERVE}"})
    (tmp_path / "venv/bin/vllm").chmod(0o755)
    models = {"models/a.py": "import os\nos.getenv('MY_MODEL_SPEED')"}
    wheels = {
        "ttnn": WheelUnderTest(path=write_wheel(tmp_path, {}, name="ttnn", tag=PURE)),
        "tt-metal-models": WheelUnderTest(path=write_wheel(tmp_path, models, name="tt_metal_models", tag=PURE)),
    }
    venv = Venv(
        SmokeRequest(wheels=wheels, lock=None, python=Path(), scratch=tmp_path, logs=tmp_path, options=SmokeOptions())
    )
    venv.site_packages = write_files(tmp_path / "site", models)
    return venv


def what_arrives(venv, model="team/model", arguments=()):
    with on_card.on_card(venv, {}, "1x2", model, list(arguments)) as server:
        return server.client.field("/", None)


def test_arguments_and_upstreams_variables_arrive_and_a_mock_setting_does_not(toy, monkeypatch):
    passed = {"TT_LLAMA_TEXT_VER": "tt_transformers", "VLLM_RPC_TIMEOUT": "900"}
    withheld = {"TT_METAL_MOCK_CLUSTER_DESC_PATH": "x", "TT_METAL_SIMULATOR": "x", "VLLM_PLUGINS": ""}
    for name, value in {**passed, **withheld, "TT_CACHE_PATH": "mine"}.items():
        monkeypatch.setenv(name, value)
    arguments = ["--additional-config", '{"a": "b c"}']
    seen = what_arrives(toy, arguments=arguments)
    assert seen["arguments"][4:6] == arguments
    assert passed.items() < seen["env"].items()
    assert not withheld.keys() & seen["env"].keys()
    assert seen["env"]["MESH_DEVICE"] == "(1, 2)"
    assert seen["env"]["TT_CACHE_PATH"] == str(Path("mine").resolve())


def test_a_variable_that_does_not_arrive_is_named_until_serve_env_passes_it(toy, monkeypatch):
    for name in ("TT_MM_THROTTLE_PERF", "MY_MODEL_SPEED", "UNRELATED"):
        monkeypatch.setenv(name, "5")
    with on_card.on_card(toy, {}, "P150", "team/model", []) as server:
        (warning,) = server.warnings
    assert "MY_MODEL_SPEED" in warning and "TT_MM_THROTTLE_PERF" in warning and "UNRELATED" not in warning

    toy.request.options.serve_env.clear()
    toy.request.options.serve_env.update({"TT_MM_THROTTLE_PERF": "{site-packages}/3"})
    with on_card.on_card(toy, {}, "P150", "team/model", []) as server:
        assert server.client.field("/", None)["env"]["TT_MM_THROTTLE_PERF"] == f"{toy.site_packages}/3"
        assert "TT_MM_THROTTLE_PERF" not in server.warnings[0]


def test_no_variable_takes_a_server_off_its_mock_or_into_a_cache_of_real_weights(toy):
    refused = {"TT_METAL_MOCK_CLUSTER_DESC_PATH": "", "TT_CACHE_PATH": "/real", "TT_VISIBLE_DEVICES": "3"}
    toy.request.options.serve_env.clear()
    toy.request.options.serve_env.update({**refused, "MINE": "1"})
    env, left_out = variables.without_a_card(toy, {"TT_METAL_MOCK_CLUSTER_DESC_PATH": "p150.yaml"})
    assert left_out == list(refused) and not refused.items() & env.items() and env["MINE"] == "1"


def test_a_server_must_hold_a_device_file_open(toy, tmp_path):
    host = made_up(tmp_path)
    with on_card.on_card(toy, {"OPEN": str(host.nodes()[0])}, "P150", "team/model", []) as server:
        assert on_card.opened_cards(server, host) == "/dev/tenstorrent/0"
    with on_card.on_card(toy, {}, "P150", "team/model", []) as server, pytest.raises(Failed, match="opened no file"):
        on_card.opened_cards(server, host)


def test_the_plugin_is_shown_as_many_visible_devices_as_the_mesh_has_chips(toy):
    with on_card.on_card(toy, {"TT_VISIBLE_DEVICES": "1"}, "N300", "team/model", []) as server:
        assert server.client.field("/", None)["env"]["TT_VISIBLE_DEVICES"] == "1,1"
    with pytest.raises(MissingOnHost, match="lists 2 devices"):
        on_card.one_entry_for_each_chip("0, 1", "P150")


@pytest.mark.parametrize(
    ("mesh", "grids", "error"),
    [
        ("N300", [(1, 2)], None),
        ("T3K", [(1, 4), (1, 4)], None),
        ("N300", [(1, 1)], Failed),
        ("2x2", [(1, 4)], Failed),
        ("P150", [], MissingOnHost),
    ],
)
def test_the_log_must_show_the_mesh_that_was_asked_for(mesh, grids, error):
    log = "".join(f"INFO multidevice with {math.prod(grid)} devices and grid {grid} is created\n" for grid in grids)
    with pytest.raises(error) if error else contextlib.nullcontext():
        assert mesh in on_card.opened_mesh(log, mesh)


def test_caches_are_kept_for_the_same_model_and_wheels_only(toy, tmp_path):
    def caches(model):
        env = what_arrives(toy, model)["env"]
        return {Path(env["TT_CACHE_PATH"]), Path(env["TT_METAL_CACHE"])}

    first = caches("team/model")
    assert all(folder.is_relative_to(tmp_path / "cache") and folder.parent.is_dir() for folder in first)
    assert caches("team/model") == first
    assert not caches("team/other") & first
    write_wheel(tmp_path, {"ttnn.py": ""}, name="ttnn", tag=PURE)
    assert not caches("team/model") & first


def slow_start(folder, step):
    code = f"import time\nfor number in range(16):\n    {step}\n    time.sleep(0.25)\n{SERVE}"
    return started(Runner(), [sys.executable, "-uS", "-c", code], {}, folder, 2, [folder])


@pytest.mark.parametrize("step", ["print('stage', chr(97 + number))", "open('weights', 'a').write('x')"])
def test_a_slow_start_that_makes_progress_is_waited_for(tmp_path, step):
    with slow_start(tmp_path, step) as server:
        assert server.client.field("/health", None)


def test_a_line_that_only_repeats_is_no_progress(tmp_path):
    with pytest.raises(Failed, match="without progress"), slow_start(tmp_path, "print(number, 's: still waiting')"):
        pass


def test_the_bench_is_greedy_finds_its_tokenizer_and_avoids_the_proxy(toy):
    with on_card.on_card(toy, {}, "P150", "team/model", []) as server:
        seeds = set()
        for _ in range(2):
            bench.measure(toy, {"NO_PROXY": "intranet"}, server.client, "nickname", bench.Shape(input=8, output=2))
            seen = json.loads((toy.folder / "bin/vllm.json").read_text())
            seeds.update(argument for argument in seen["arguments"] if argument.startswith("--seed="))
    assert len(seeds) == 2
    assert {"--model=nickname", "--tokenizer=team/model", "--temperature=0"} < set(seen["arguments"])
    assert {"intranet", "127.0.0.1", "localhost"} < set(seen["env"]["no_proxy"].split(","))
    assert bench.sequences_of(["--max-num-seqs", "8"]) == 8
