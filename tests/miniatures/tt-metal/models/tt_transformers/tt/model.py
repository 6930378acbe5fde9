"""A Llama whose matrix products are real ttnn operations. The rest is computed by torch, on the CPU."""

import os
from pathlib import Path

import torch
import ttnn
from models.common.tiles import whole_tiles
from safetensors.torch import load_file


def rotate_half(heads):
    first, second = heads.chunk(2, dim=-1)
    return torch.cat([-second, first], dim=-1)


class Transformer:
    def __init__(self, config, mesh_device):
        columns = mesh_device.shape[1]
        for heads in (config.num_attention_heads, config.num_key_value_heads):
            assert heads % columns == 0, f"{heads} heads do not divide among {columns} columns of the mesh"
        if "HF_MODEL" not in os.environ:
            raise ValueError("set HF_MODEL to the folder of the weights")
        self.config = config
        self.mesh_device = mesh_device
        self.enable_trace = False

        state = load_file(Path(os.environ["HF_MODEL"]) / "model.safetensors")
        self.state = {name.removeprefix("model.").removesuffix(".weight"): state[name].float() for name in state}
        self.state.setdefault("lm_head", self.state["embed_tokens"])
        self.matrices = {name: self.load(self.state[name].T) for name in self.state if name.endswith(("proj", "head"))}

    def load(self, matrix):
        mapper = ttnn.ReplicateTensorToMesh(self.mesh_device)
        return ttnn.from_torch(
            matrix, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=self.mesh_device, mesh_mapper=mapper
        )

    def multiply(self, rows, name):
        padded = torch.zeros(whole_tiles(len(rows)), rows.shape[1])
        padded[: len(rows)] = rows
        run = self._traced_matmul if self.enable_trace else ttnn.matmul
        product = run(self.load(padded), self.matrices[name])
        return ttnn.to_torch(ttnn.get_device_tensors(product)[0])[: len(rows)].float()

    def _traced_matmul(self, left, right):
        """Trace capture crashes ttnn on a mock cluster."""
        ttnn.matmul(left, right)  # a capture cannot compile
        trace = ttnn.begin_trace_capture(self.mesh_device, cq_id=0)
        product = ttnn.matmul(left, right)
        ttnn.end_trace_capture(self.mesh_device, trace, cq_id=0)
        ttnn.execute_trace(self.mesh_device, trace, cq_id=0, blocking=True)
        ttnn.release_trace(self.mesh_device, trace)
        return product

    def _norm(self, rows, name):
        return rows * torch.rsqrt(rows.pow(2).mean(-1, keepdim=True) + self.config.rms_norm_eps) * self.state[name]

    def _rope(self, heads, positions):
        size = heads.shape[-1]
        frequencies = self.config.rope_parameters["rope_theta"] ** (-torch.arange(0, size, 2) / size)
        angles = (positions[:, None] * frequencies).repeat(1, 2)[:, None]
        return heads * angles.cos() + rotate_half(heads) * angles.sin()

    def _attention(self, rows, layer, positions, caches):
        def heads_of(name, count):
            return self.multiply(rows, f"{layer}.self_attn.{name}").reshape(len(rows), count, -1)

        queries = self._rope(heads_of("q_proj", self.config.num_attention_heads), positions)
        keys = self._rope(heads_of("k_proj", self.config.num_key_value_heads), positions)
        values = heads_of("v_proj", self.config.num_key_value_heads)
        outputs = []
        for query, key, value, cache in zip(queries, keys, values, caches, strict=True):
            cache.setdefault(layer, []).append(torch.stack([key, value]))
            past_keys, past_values = torch.stack(cache[layer], dim=2)
            output = torch.nn.functional.scaled_dot_product_attention(
                query[:, None], past_keys, past_values, enable_gqa=True
            )
            outputs.append(output.flatten())
        return self.multiply(torch.stack(outputs), f"{layer}.self_attn.o_proj")

    def _feed_forward(self, rows, layer):
        gate = torch.nn.functional.silu(self.multiply(rows, f"{layer}.mlp.gate_proj"))
        return self.multiply(gate * self.multiply(rows, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj")

    def warm_up(self):
        self.forward([0], torch.arange(1), [{}], enable_trace=False)

    def forward(self, tokens, positions, caches, enable_trace):
        """Return the logits after each token. Each token's keys and values are added to its entry in `caches`."""
        self.enable_trace = enable_trace
        rows = self.state["embed_tokens"][tokens]
        for number in range(self.config.num_hidden_layers):
            layer = f"layers.{number}"
            rows = rows + self._attention(self._norm(rows, f"{layer}.input_layernorm"), layer, positions, caches)
            rows = rows + self._feed_forward(self._norm(rows, f"{layer}.post_attention_layernorm"), layer)
        return self.multiply(self._norm(rows, "norm"), "lm_head")


class TransformerOnTheCPU(Transformer):
    """Gives right answers on a mock cluster too, where ttnn's products are zeros."""

    def load(self, matrix):
        return matrix

    def multiply(self, rows, name):
        return rows @ self.matrices[name]
