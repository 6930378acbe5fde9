"""The level `serve` from end to end, with a toy ttnn and a toy server on a made-up host. No card is involved."""

import pytest

from support.cards import checks_on, made_up, ttnn_that_opens
from support.sandbox import write_files
from support.toys import PLUGIN, VLLM
from support.wheels import PURE, write_wheel

SERVER = """#!python
import http.server, json, os, sys
if os.environ.get("OPEN"):
    held = open(os.environ["OPEN"])
print("multidevice with 1 devices and grid (1, 1) is created", flush=True)
class Paris(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        choice = {"text": "Paris", "message": {"content": "Paris"}, "prompt_token_ids": [1], "token_ids": [2] * 6}
        choice["logprobs"] = {"token_logprobs": [-1] * 6, "top_logprobs": [{"token_id:2": -1}] * 6}
        self.wfile.write(json.dumps({"data": [{"id": sys.argv[2]}], "choices": [choice] * 2}).encode())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Paris).serve_forever()
"""
TRANSFORMERS = """
class utils:
    def cached_file(model, name):
        raise OSError("a toy loads no model")
"""


@pytest.mark.parametrize("opens_the_card", [True, False])
def test_a_server_that_names_paris_passes_only_if_it_opened_the_card(box, opens_the_card):
    host = made_up(box.root)
    wheels = {
        "ttnn": ttnn_that_opens(host),
        "vllm": {**VLLM, "vllm-1.0.data/scripts/vllm": SERVER, "torch.py": "", "transformers.py": TRANSFORMERS},
        "vllm_tt_plugin": {**PLUGIN, "vllm_tt_plugin-1.0.dist-info/entry_points.txt": PLUGIN["entry_points.txt"]},
        "tt_metal_models": {"models/__init__.py": ""},
    }
    for name, files in wheels.items():
        write_wheel(box.house, {path.removeprefix("src/"): text for path, text in files.items()}, name=name, tag=PURE)
    imports = {"ttnn": "ttnn", "vllm": "vllm", "vllm-tt-plugin": "vllm_tt_plugin", "tt-metal-models": "models"}
    recipes = "\n".join(f"recipe.{name}.imports = ['{module}']" for name, module in imports.items())
    write_files(box.root, {"own/a.toml": recipes, **checks_on(host)})

    arguments = ["--recipes=own", "--model=team/model", "--mesh=P150"]
    if opens_the_card:
        arguments.append(f"--serve-env=OPEN={host.nodes()[0]}")
    report = box.json("smoke", *arguments, env={"TT_MM_THROTTLE_PERF": "5"}, code=1)  # the toy ttnn has no mock
    serve = next(level for level in report["levels"] if level["level"] == "serve")
    checks = {check["name"]: check for check in serve["checks"]}
    assert checks["chat names Paris"]["status"] == "passed", report["levels"]
    assert "a toy loads no model" in checks["answers match the CPU"]["reason"]
    assert "TT_MM_THROTTLE_PERF" in serve["warnings"][0]
    if opens_the_card:
        assert serve["status"] == "passed" and "The server opened /dev/tenstorrent/0." in serve["notes"]
    else:
        assert serve["status"] == "failed" and "opened no file" in serve["reason"]
