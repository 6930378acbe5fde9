"""The adapters that the plugin registers, and calls with keywords."""

from pathlib import Path

from models.tt_transformers.tt.model import Transformer

# Like upstream's, this module does not import without its data.
PREFETCHER = (Path(__file__).parent / "prefetcher/prefetcher_config.yaml").read_text()
PAGE = 64


class Generator:
    def __init__(self, model):
        self.model = model

    @classmethod
    def initialize_vllm_model(cls, hf_config, mesh_device, max_batch_size, max_seq_len):
        return cls(Transformer(hf_config, mesh_device))

    def prefill_forward(self, *, tokens, prompt_lens, start_pos, enable_trace):
        for start in start_pos:
            assert start % PAGE == 0, f"a prefill must start at a page of {PAGE} tokens, not at token {start}"
        last = [length - 1 for length in prompt_lens]
        return self.model.forward(tokens[range(len(last)), last], enable_trace)

    def decode_forward(self, *, tokens, start_pos, enable_trace, read_from_device):
        assert len(start_pos) == len(tokens), "each user needs a position"
        assert read_from_device, "the miniature cannot leave its output on the device"
        return self.model.forward(tokens[:, 0], enable_trace)


class LlamaForCausalLM(Generator):
    pass


class MistralForCausalLM(Generator):
    pass
