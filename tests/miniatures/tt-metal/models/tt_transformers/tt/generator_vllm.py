"""The adapters that the plugin registers, and calls with keywords."""

import os
from pathlib import Path

import torch
from models.tt_transformers.tt import generator
from models.tt_transformers.tt.model import Transformer, TransformerOnTheCPU

# Like upstream's, this module does not import without its data.
PREFETCHER = (Path(__file__).parent / "prefetcher/prefetcher_config.yaml").read_text()
PAGE = 64


class Generator(generator.Generator):
    @classmethod
    def initialize_vllm_model(cls, hf_config, mesh_device, max_batch_size, max_seq_len):
        if os.environ.get("MINIATURE_ON_THE_CPU"):
            return cls(TransformerOnTheCPU(hf_config, mesh_device))
        return cls(Transformer(hf_config, mesh_device))

    def prefill_forward(self, *, tokens, prompt_lens, start_pos, kv_cache, enable_trace):
        self.warmup_model_prefill()
        for start in start_pos:
            assert start % PAGE == 0, f"a prefill must start at a page of {PAGE} tokens, not at token {start}"
        (length,) = prompt_lens
        return self.model.forward(tokens[0], torch.arange(length), kv_cache * length, enable_trace)[None]

    def decode_forward(self, *, tokens, start_pos, kv_cache, enable_trace, read_from_device):
        assert len(start_pos) == len(tokens), "each user needs a position"
        assert read_from_device, "the miniature cannot leave its output on the device"
        return self.model.forward(tokens[:, 0], start_pos, kv_cache, enable_trace)[:, None]


class LlamaForCausalLM(Generator):
    pass


class MistralForCausalLM(Generator):
    pass
