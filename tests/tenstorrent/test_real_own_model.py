"""`--model` with the real vLLM, ttnn and transformers, and the miniature plugin and models tree."""

import copy
import json
from pathlib import Path

import pytest

from support.real import ON_THE_REAL_SET
from support.sandbox import write_files
from support.servers import serving_folder
from tt_wheels.errors import Failed
from tt_wheels.smoke.request import Findings
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.tenstorrent.serving import answers, judgement, rehearsal, small_model, traffic
from tt_wheels.tenstorrent.serving.client import DEFAULT_MODEL

pytestmark = ON_THE_REAL_SET
ADAPTER = """
from models.tt_transformers.tt.generator_vllm import Generator, TransformerOnTheCPU
class Mine(Generator):
    @classmethod
    def initialize_vllm_model(cls, hf_config, mesh_device, max_batch_size, max_seq_len):
        assert max_seq_len == 512 and tuple(mesh_device.shape) == (1, 1)
        return cls(TransformerOnTheCPU(hf_config, mesh_device))
"""
SMALL = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
SMALL |= {"num_hidden_layers": 12, "vocab_size": 4096}


def with_settings(venv, **settings):
    changed = copy.copy(venv)
    changed.request = venv.request.model_copy(update={"options": SmokeOptions(**settings)})
    return changed


def test_the_real_config_of_smollm2_serves_through_an_own_adapter_and_no_weights_are_fetched(
    venv, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    write_files(tmp_path, {"code/mine.py": ADAPTER})
    venv = with_settings(
        venv,
        adapter="mine:Mine",
        serve_args=["--max_model_len", "512", "--api-key=a-secret"],
        serve_env={"PYTHONPATH": str(tmp_path / "code")},
    )
    model = small_model.cut_down(venv, DEFAULT_MODEL, for_simulator=False)
    assert sum(file.stat().st_size for file in tmp_path.glob("hub/*/blobs/*")) < 5e6

    findings = Findings()
    with rehearsal.serving(venv, "p150", model, findings) as client:
        traffic.send(client, model)
        continuations = answers.ask(client, model.folder, judgement.token_prompts(model.vocabulary), 20)
    steps = answers.beside_the_cpu(venv, model.folder, continuations, {})
    # The plugin's own adapter gives zeros on a mock.
    assert judgement.judge(steps, judgement.FOR_EXACT_WEIGHTS).startswith("12 steps are as on the CPU")
    assert "cut to 1 of its 30 layers" in findings.notes[0] and "--api-key is left out" in findings.notes[1]
    assert findings.tested == {"architecture": "LlamaForCausalLM"}


def test_an_adapter_that_raises_fails_by_name(venv, tiny_llama, tmp_path):
    write_files(tmp_path, {"mine.py": "raise RuntimeError('half ported')"})
    venv = with_settings(venv, adapter="mine:Mine", serve_env={"PYTHONPATH": str(tmp_path)})
    with pytest.raises(Failed, match="mine:Mine does not import: RuntimeError: half ported"):
        rehearsal.serving(venv, "p150", tiny_llama, Findings()).__enter__()


@pytest.mark.parametrize("model", ["/no-such-model", "team/no-such-model"])
def test_a_model_that_does_not_exist_fails_by_name(venv, tmp_path, monkeypatch, model):
    with serving_folder(tmp_path) as hub, pytest.raises(Failed, match=f"{model} does not exist"):
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        small_model.cut_down(venv, model, for_simulator=False)


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        ({"model_type": "gemma3_text", "sliding_window_pattern": 6}, "0, 5"),
        (
            {"model_type": "qwen3_moe", "decoder_sparse_step": 3, "num_experts": 8, "moe_intermediate_size": 8},
            "0, 1, 2",
        ),
    ],
)
def test_each_kind_of_layer_is_kept(venv, tmp_path, config, kept):
    write_files(tmp_path, {"config.json": json.dumps({"architectures": ["Any"], **SMALL, **config})})
    model = small_model.cut_down(venv, str(tmp_path), for_simulator=True)
    assert f"of its 12 layers (kept: {kept})" in model.what_was_cut and not model.can_chat
    written = json.loads(Path(model.folder, "config.json").read_text())
    assert written["num_hidden_layers"] == len(kept.split())
    assert written["vocab_size"] == model.vocabulary == 2048 and "vocab_size from 4096 to 2048" in model.what_was_cut
