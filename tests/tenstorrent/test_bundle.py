"""`tt-wheels bundle` on the toy set, with a stand-in for tt-model that writes down its arguments."""

import json
import shlex
import subprocess

import pytest

from support.sandbox import snapshot, write_files
from support.toys import TTNN, toy_project
from support.wheels import SCRIPTS, python_312

TABLE = """
[model.mine]
weights = "../weights"
mesh = "p300x2"
adapter = "models.tt_transformers.tt.generator_vllm:LlamaForCausalLM"
serve-args = [
    "--max_model_len", "4096", "--block-size=128", "--additional-config", '{"tt": {"a": 1}}', "--seed", "org/x",
]
env = { GRAPH = "{site-packages}/ttnn/a", HF_TOKEN = "hf_not_for_others" }
"""
BUNDLE = ("bundle", "--model=mine", "-o", "out")


def with_model(toys, table=TABLE):
    write_files(toys.root, {"weights/config.json": '{"architectures": ["MyForCausalLM"]}'})
    toys.add_recipes(table)


def test_the_inputs_and_the_command_and_a_second_run_with_the_tool(full_set):
    toys = full_set
    with_model(toys)
    made = toys.json(*BUNDLE)
    out = toys.root / "out"
    assert made["bundle"] is None and shlex.split((out / "command.txt").read_text()) == made["command"]
    pairs = list(zip(made["command"][2::2], made["command"][3::2], strict=True))
    assert all(option.startswith("--") for option, _ in pairs)
    expected = {"--arch": "blackhole", "--mesh": "P300x2", "--device-count": "4", "--arch-name": "MyForCausalLM"}
    expected |= {"--max-model-len": "4096", "--block-size": "128", "--max-num-seqs": "32", "--vllm-version": "0.25.1"}
    expected |= {"--tt-config-json": '{"a": 1}', "--env": "GRAPH=$HERE/venv/lib/python3.12/site-packages/ttnn/a"}
    assert expected.items() <= dict(pairs).items()
    assert [value for option, value in pairs if option == "--extra-arg"] == ["--seed", "org/x"]
    assert sorted(path.name.partition("-")[0] for path in out.glob("wheels/*")) == [
        "tt_metal_models",
        "vllm",
        "vllm_tt_plugin",
    ]
    assert {"ttnn==0.78.0", "torchvision==0.26.0"} < set((out / "requirements.txt").read_text().split())
    assert (
        "numpy==1.26.4" in (out / "constraints.txt").read_text() and "vllm" not in (out / "constraints.txt").read_text()
    )
    assert not any(b"hf_not_for_others" in data for data in snapshot(out).values())

    write_files(out, {"notes.txt": "mine"})
    toys.stand_in_for("tt-model")
    assert toys.json(*BUNDLE)["bundle"] == str(out / "bundle")
    assert json.loads((toys.root / "called.json").read_text()) == made["command"][1:]

    write_files(out, {"model.py": "# edited"})
    before = snapshot(out)
    toys.run(*BUNDLE, code=2)
    assert snapshot(out) == before


@pytest.mark.parametrize("change", ["compiled", "edited", "no plugin"])
def test_a_set_that_a_thin_bundle_cannot_hold_is_refused(full_set, change):
    toys = full_set
    with_model(toys)
    if change == "compiled":
        shipped_ttnn = {f"src/{name}": text for name, text in TTNN.items()}
        toy_project(
            toys.root / "compiled", "ttnn", {**shipped_ttnn, "runtime/a": "", "build/lib/a": ""}, version="0.78.0"
        )
        with_model(toys, f"{TABLE}[recipe.ttnn]\naudit.required = []")
        toys.build("ttnn", "--prebuilt", "--source=ttnn=compiled", "--pin=ttnn=0.78.0")
    elif change == "edited":
        with_model(toys, f"{TABLE}[recipe.ttnn]\nrequires = ['pandas>=2']")
        toys.build()
    else:
        toys.build("--without=vllm-tt-plugin")
    assert "a thin bundle cannot hold this set" in toys.run(*BUNDLE, code=1)
    assert not (toys.root / "out").exists()


# In place of vLLM's server, it tells with what it was started.
SERVER = """
import json, os, pkgutil, sys
print(json.dumps([pkgutil.resolve_name("model:LlamaForCausalLM").__module__, sys.argv[1:], dict(os.environ)]))
"""
AWKWARD = """
[model.mine]
weights = "../weights"
mesh = "P150"
adapter = "models.tt_transformers.tt.generator_vllm:LlamaForCausalLM"
serve-args = ["--hf-overrides", '{"a": "b c"}']
env = { TEXT = '{"a": "$HOME `id` \\"}', PYTHONPATH = "/elsewhere:{site-packages}/models" }
"""


def test_an_installed_bundle_finds_its_adapter_and_gets_its_settings_as_they_were_written(full_set):
    toys = full_set
    with_model(toys, AWKWARD)
    toys.stand_in_for("tt-model")
    bundle = toys.root / "out/bundle"
    toys.run(*BUNDLE)
    env = {**toys.env, "PATH": f"{SCRIPTS}:{toys.env['PATH']}"}
    subprocess.run(["bash", bundle / "install.sh", python_312()], env=env, check=True)
    (installed,) = bundle.glob("venv/lib/*/site-packages")
    write_files(installed, {"vllm/entrypoints/openai/api_server.py": SERVER})
    module, arguments, variables = json.loads(subprocess.check_output(["bash", bundle / "run.sh"], env=env))
    assert module == "models.tt_transformers.tt.generator_vllm"
    assert arguments[-2:] == ["--hf-overrides", '{"a": "b c"}']
    assert variables["TEXT"] == '{"a": "$HOME `id` \\"}'
    assert variables["PYTHONPATH"] == f"{bundle}:{installed}/models"

    for lacks in ("quotes", "--constraints"):
        assert "too old" in toys.run(*BUNDLE, code=3, env={"STAND_IN_LACKS": lacks})
        assert not bundle.exists() and (toys.root / "out/command.txt").exists()


@pytest.mark.parametrize("adapter", ["vllm_tt_plugin:Absent", "my_port:Mine", "model.llama:Mine", "uses_model:Mine"])
def test_an_adapter_that_the_bundle_could_not_import_is_refused_by_name(full_set, adapter):
    toys = full_set
    files = {"model/__init__.py": "", "model/llama.py": "class Mine: ...", "uses_model.py": "from model.llama import *"}
    write_files(toys.root / "port", {"my_port.py": "class Mine: ..."})
    table = f'[model.mine]\nweights = "../weights"\nmesh = "P150"\nadapter = "{adapter}"\n'
    with_model(toys, f'{table}env.PYTHONPATH = "{toys.root / "port"}"')
    if "model" in adapter:
        write_files(toys.plugin / "src", files)
        toys.build("vllm-tt-plugin", "--source=vllm-tt-plugin=plugin")
    assert f"cannot import {adapter}" in toys.run(*BUNDLE, code=1)
    assert not (toys.root / "out").exists()
