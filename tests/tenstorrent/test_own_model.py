"""The arguments with which a user's model is served without a card, and the command that the report gives for it."""

import json
import subprocess
from pathlib import Path

import pytest

from support.sandbox import write_files
from tt_wheels.errors import Failed
from tt_wheels.records import Evidence, LevelResult
from tt_wheels.tenstorrent.hardware import HARDWARE
from tt_wheels.tenstorrent.serving import arguments, small_model
from tt_wheels.tenstorrent.serving.defaults import SERVING_SET

WHEELS = [Path(f"{name.replace('-', '_')}-1-py3-none-any.whl") for name in SERVING_SET]
TABLE = """
[model.mine]
weights = "./weights"
mesh = "n300"
serve-args = ["--max-model-len", "4096"]
env = { MY_MODE = "{site-packages}/a b", MY_TOKEN = "correct-horse" }
adapter = "my.port:Model"
"""


@pytest.mark.parametrize(
    "config",
    [
        ["--additional_config", '{"tt": {"trace_mode": "all", "l1_small_size": 7}}'],
        ["--additional-config.tt.trace_mode=all", "--additional-config.tt.l1_small_size", "7"],
    ],
)
def test_only_the_arguments_that_need_a_card_or_the_weights_change(config):
    given = ["--max_model_len", "-1", "-q", "fp8", *config, "--served-model-name", "a", "b", "--seed=3"]
    words, changes = arguments.without_a_card(given, {"trace_mode": "none"}, {"max-model-len": "128"})
    assert words[:-1] == ["--seed=3", "--max-model-len=128", "--additional-config"]
    assert json.loads(words[-1]) == {"tt": {"trace_mode": "none", "l1_small_size": 7}}
    names = ["--quantization", "--served-model-name", "--max-model-len", "trace_mode"]
    assert [change.split()[0] for change in changes] == names


def test_heads_that_the_mesh_cannot_divide_fail_by_name():
    for heads, kv_heads, mesh in ((9, 3, "P300"), (12, 3, "1x2")):
        with pytest.raises(Failed, match=f"{heads} attention heads and {kv_heads} KV heads of a/b .* mesh {mesh}"):
            small_model.check_heads("a/b", heads, kv_heads, mesh, [])
    small_model.check_heads("a/b", 32, 4, "T3K", [])
    small_model.check_heads("a/b", 9, 3, "P300", ["--data_parallel_size=2"])


def run_of(passed, **tested):
    levels = [LevelResult(level=level, status="passed") for level in passed]
    return Evidence(created="", wheels={}, host={}, tested={"model": "team/large", **tested}, levels=levels)


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([run_of(["rehearsal"])], "has not been tested"),  # an older release rehearsed only its own Llama
        ([run_of(["rehearsal"], architecture="A")], "passed the rehearsal"),
        ([run_of(["rehearsal", "simulator"], architecture="A"), run_of(["import"])], "on the simulator"),
        ([run_of(["serve"]), run_of(["rehearsal"], architecture="A")], "in this way on a card"),
        ([run_of(["serve"], mesh="N150"), run_of(["import"], mesh="T3K")], "has not been tested"),
    ],
)
def test_the_report_says_how_far_the_model_was_tested(runs, words):
    ending = HARDWARE.next_steps(WHEELS, runs)
    assert words in ending.remark and "vllm serve team/large" in ending.command


@pytest.mark.slow
def test_the_command_runs_with_the_tables_mesh_arguments_variables_and_adapter(full_set):
    write_files(full_set.recipes, {"mine.toml": TABLE, "weights/config.json": "{}"})
    report = full_set.run("build", "--model=mine", "--up-to=import")
    full_set.run("index", "-o", "page")
    page = (full_set.root / "page/index.html").read_text()
    assert "has not been tested" in report and "my.port:Model" in page and "SmolLM2" not in page
    assert "correct-horse" not in page + report

    command = report.rpartition("activate\n")[2]
    stand_ins = 'python() { echo /site; }; vllm() { printf "%s\\n" "$MESH_DEVICE" "$MY_MODE" "$MY_TOKEN" "$@"; }'
    script = f"{stand_ins}\n{command}"
    seen = subprocess.check_output(["bash", "-c", script], env={"MY_TOKEN": "mine"}, text=True).splitlines()
    assert seen[:5] == ["N300", "/site/a b", "mine", "serve", "./weights"]
    assert seen[7:10] == ["--max-model-len", "4096", '--model-class-overrides={"TTARCHITECTURE": "my.port:Model"}']

    assert "Reused" in full_set.run("build", "--model=mine", "--up-to=import")
    write_files(full_set.recipes, {"weights/config.json": '{"a": 1}'})
    assert "Reused" not in full_set.run("build", "--model=mine", "--up-to=import")
