"""`tt-wheels bundle` on the toy set, with a stand-in for tt-model that writes down its arguments."""

import json
import shlex
import sys

import pytest

from support.sandbox import snapshot, write_files
from support.toys import TTNN, toy_project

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

    tool = f"#!{sys.executable}\nimport json, sys\njson.dump(sys.argv[1:], open('called.json', 'w'))\n"
    (write_files(toys.root, {"bin/tt-model": tool, "out/notes.txt": "mine"}) / "bin/tt-model").chmod(0o755)
    toys.env["PATH"] = f"{toys.root / 'bin'}:{toys.env['PATH']}"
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


def test_an_adapter_that_does_not_import_fails_by_name(full_set):
    with_model(full_set, TABLE.replace(":LlamaForCausalLM", ":Absent"))
    assert "cannot import models.tt_transformers.tt.generator_vllm:Absent" in full_set.run(*BUNDLE, code=1)
    assert not (full_set.root / "out").exists()
