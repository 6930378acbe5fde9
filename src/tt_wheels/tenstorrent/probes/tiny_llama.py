"""Write a Llama of one layer with seeded random weights, and a tokenizer whose words are t0, t1 and so on."""

import json
import runpy
from collections.abc import Callable
from pathlib import Path

HEAD_SIZE = 64
MLP_WIDTH = 1536
EPSILON = 1e-5


def _write_weights(folder: Path, heads: int, kv_heads: int, vocabulary: int) -> None:
    import numpy
    import safetensors.numpy

    width = heads * HEAD_SIZE
    kv_width = kv_heads * HEAD_SIZE
    shapes = {
        "embed_tokens": [vocabulary, width],
        "layers.0.input_layernorm": [width],
        "layers.0.self_attn.q_proj": [width, width],
        "layers.0.self_attn.k_proj": [kv_width, width],
        "layers.0.self_attn.v_proj": [kv_width, width],
        "layers.0.self_attn.o_proj": [width, width],
        "layers.0.post_attention_layernorm": [width],
        "layers.0.mlp.gate_proj": [MLP_WIDTH, width],
        "layers.0.mlp.up_proj": [MLP_WIDTH, width],
        "layers.0.mlp.down_proj": [width, MLP_WIDTH],
        "norm": [width],
    }
    shapes = {f"model.{name}": shape for name, shape in shapes.items()}
    shapes["lm_head"] = [vocabulary, width]
    exact = runpy.run_path(str(Path(__file__).with_name("exact_weights.py")))["ExactWeights"](0)
    weights = {}
    for name, shape in shapes.items():
        if name.endswith("norm"):
            values = exact.norm(shape)
        elif name.endswith("embed_tokens"):
            values = exact.matrix(shape, exact.embedding_scale(EPSILON))
        else:
            values = exact.matrix(shape)
        weights[f"{name}.weight"] = values.astype(numpy.float16)
    safetensors.numpy.save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})

    config = {
        "architectures": ["LlamaForCausalLM"],
        "bos_token_id": 1,
        "eos_token_id": 2,
        "hidden_act": "silu",
        "hidden_size": width,
        "intermediate_size": MLP_WIDTH,
        "max_position_embeddings": 2048,
        "model_type": "llama",
        "num_attention_heads": heads,
        "num_hidden_layers": 1,
        "num_key_value_heads": kv_heads,
        "rms_norm_eps": EPSILON,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "torch_dtype": "bfloat16",
        "vocab_size": vocabulary,
    }
    (folder / "config.json").write_text(json.dumps(config))


def _write_tokenizer(folder: Path, vocabulary: int) -> None:
    import tokenizers

    words = {f"t{number}": number for number in range(vocabulary)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="t3"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "bos_token": "t1",
        "chat_template": "{{ messages | map(attribute='content') | join(' ') }}",
        "eos_token": "t2",
        "tokenizer_class": "PreTrainedTokenizerFast",
        "unk_token": "t3",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def main(step: Callable[[str], None], folder: str, heads: int, kv_heads: int, vocabulary: int) -> None:
    Path(folder).mkdir()
    step("write the weights")
    _write_weights(Path(folder), heads, kv_heads, vocabulary)
    step("write the tokenizer")
    _write_tokenizer(Path(folder), vocabulary)
