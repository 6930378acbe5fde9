"""What a server is started with, and how long it is waited for. A toy stands for vLLM, and no card is involved."""

import json
import sys
from pathlib import Path

import pytest

from support.sandbox import write_files
from support.wheels import PURE, write_wheel
from tt_wheels.errors import Failed
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import SmokeOptions, SmokeRequest, WheelUnderTest
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent.serving import bench, on_card
from tt_wheels.tenstorrent.serving.server import started

SERVE = """
import http.server, json, os, sys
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
    wheels = {"ttnn": WheelUnderTest(path=write_wheel(tmp_path, {}, name="ttnn", tag=PURE))}
    return Venv(
        SmokeRequest(wheels=wheels, lock=None, python=Path(), scratch=tmp_path, logs=tmp_path, options=SmokeOptions())
    )


def what_arrives(venv, model="team/model", arguments=()):
    with on_card.on_card(venv, {}, "1x2", model, list(arguments)) as client:
        return client.call("/").json()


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
    with slow_start(tmp_path, step) as url:
        assert url


def test_a_line_that_only_repeats_is_no_progress(tmp_path):
    with pytest.raises(Failed, match="without progress"), slow_start(tmp_path, "print(number, 's: still waiting')"):
        pass


def test_the_bench_is_greedy_finds_its_tokenizer_and_avoids_the_proxy(toy):
    with on_card.on_card(toy, {}, "P150", "team/model", []) as client:
        bench.measure(toy, {"NO_PROXY": "intranet"}, client, "nickname", bench.Shape(input=8, output=2))
    seen = json.loads((toy.folder / "bin/vllm.json").read_text())
    assert {"--model=nickname", "--tokenizer=team/model", "--temperature=0"} < set(seen["arguments"])
    assert {"intranet", "127.0.0.1", "localhost"} < set(seen["env"]["no_proxy"].split(","))
    assert bench.sequences_of(["--max-num-seqs", "8"]) == 8
