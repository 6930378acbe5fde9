"""A Llama's embedding, feed-forward layers and head, in real ttnn operations. It has no attention."""

import os
from pathlib import Path

import torch
import ttnn
from models.common.tiles import whole_tiles
from safetensors.torch import load_file


class Transformer:
    def __init__(self, config, mesh_device):
        columns = mesh_device.shape[1]
        for heads in (config.num_attention_heads, config.num_key_value_heads):
            assert heads % columns == 0, f"{heads} heads do not divide among {columns} columns of the mesh"
        if "HF_MODEL" not in os.environ:
            raise ValueError("set HF_MODEL to the folder of the weights")
        self.config = config
        self.mesh_device = mesh_device

        state = load_file(Path(os.environ["HF_MODEL"]) / "model.safetensors")
        table = state["model.embed_tokens.weight"]
        self.table = self._to_mesh(table, layout=ttnn.ROW_MAJOR_LAYOUT)
        self.head = self._to_mesh(state.get("lm_head.weight", table).T)
        self.norm = self._to_mesh(state["model.norm.weight"][None])
        self.layers = []
        for number in range(config.num_hidden_layers):
            prefix = f"model.layers.{number}"
            norm = self._to_mesh(state[f"{prefix}.post_attention_layernorm.weight"][None])
            up = self._to_mesh(state[f"{prefix}.mlp.up_proj.weight"].T)
            down = self._to_mesh(state[f"{prefix}.mlp.down_proj.weight"].T)
            self.layers.append((norm, up, down))

    def _to_mesh(self, tensor, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT):
        mapper = ttnn.ReplicateTensorToMesh(self.mesh_device)
        return ttnn.from_torch(tensor, dtype=dtype, layout=layout, device=self.mesh_device, mesh_mapper=mapper)

    def _operations(self, ids):
        epsilon = self.config.rms_norm_eps
        hidden = ttnn.embedding(ids, self.table, layout=ttnn.TILE_LAYOUT)
        for norm, up, down in self.layers:
            normed = ttnn.rms_norm(hidden, weight=norm, epsilon=epsilon)
            hidden = ttnn.add(hidden, ttnn.matmul(ttnn.matmul(normed, up), down))
        return ttnn.matmul(ttnn.rms_norm(hidden, weight=self.norm, epsilon=epsilon), self.head)

    def _traced(self, ids):
        """Trace capture crashes ttnn on a mock cluster."""
        self._operations(ids)  # a capture cannot compile
        trace = ttnn.begin_trace_capture(self.mesh_device, cq_id=0)
        logits = self._operations(ids)
        ttnn.end_trace_capture(self.mesh_device, trace, cq_id=0)
        ttnn.execute_trace(self.mesh_device, trace, cq_id=0, blocking=True)
        ttnn.release_trace(self.mesh_device, trace)
        return logits

    def forward(self, tokens, enable_trace):
        """Logits of the shape [users, 1, vocabulary], for one token of each user."""
        users = len(tokens)
        padded = torch.zeros(1, whole_tiles(users), dtype=torch.int32)
        padded[0, :users] = tokens
        ids = self._to_mesh(padded, dtype=ttnn.uint32, layout=ttnn.ROW_MAJOR_LAYOUT)
        run = self._traced if enable_trace else self._operations
        logits = ttnn.to_torch(ttnn.get_device_tensors(run(ids))[0])
        return logits[0, :users, None].float()
