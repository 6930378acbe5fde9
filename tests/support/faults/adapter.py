"""A decoder with a KV cache, which rounds as a chip does, and which can be given one fault. It is no chip."""

import math

import torch
from torch.nn import functional

BLOCK = 64


def bfloat8_b(values):
    """Sixteen values share an exponent, and each keeps seven bits."""
    blocks = values.reshape(*values.shape[:-1], -1, 16)
    step = 2 ** (blocks.abs().amax(-1, keepdim=True).clamp(min=1e-30).log2().floor() - 6)
    return ((blocks / step).round() * step).reshape(values.shape)


def bfloat16(values):
    return values.bfloat16().float()


class Adapter:
    def __init__(self, model, fault):
        self.config = model.config
        self.weights = {name.removeprefix("model."): weight for name, weight in model.state_dict().items()}
        self.fault = fault
        self.is_gemma = "gemma" in self.config.model_type
        self.cache = {}
        self.length = 0

    def multiply(self, rows, name):
        product = bfloat8_b(rows) @ self.weights[f"{name}.weight"].T
        if self.fault != "QKV bias dropped":
            product += self.weights.get(f"{name}.bias", 0)
        return bfloat16(product)

    def norm(self, rows, name):
        epsilon = self.config.rms_norm_eps
        if self.fault == "epsilon off by 10 times":
            epsilon /= 10
        weight = self.weights[f"{name}.weight"] + self.is_gemma
        if self.fault == "norm weights not loaded":
            weight = 1
        return bfloat16(rows * torch.rsqrt(rows.pow(2).mean(-1, keepdim=True) + epsilon) * weight)

    def frequencies(self, kind):
        rope = self.config.rope_parameters.get(kind, self.config.rope_parameters)
        theta = rope["rope_theta"]
        if self.fault == "wrong rope_theta":
            theta /= 10
        frequencies = theta ** (-torch.arange(0, self.config.head_dim, 2) / self.config.head_dim)
        if rope["rope_type"] != "llama3" or self.fault == "RoPE scaling ignored":
            return frequencies
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
        kept = ((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clamp(0, 1)
        return frequencies * (kept + (1 - kept) / rope["factor"])

    def rope(self, heads, positions, kind):
        if self.length and self.fault == "decode position + 1":
            positions = positions + 1
        if self.fault == "RoPE's sign":
            positions = -positions
        angles = (positions[:, None] * self.frequencies(kind)).repeat(1, 2)
        first, second = heads.chunk(2, dim=-1)
        return bfloat16(heads * bfloat16(angles.cos()) + torch.cat([-second, first], -1) * bfloat16(angles.sin()))

    def heads(self, rows, name):
        heads = self.multiply(rows, f"{name}_proj").reshape(len(rows), -1, self.config.head_dim).transpose(0, 1)
        if f"{name}_norm.weight" in self.weights and self.fault != "qk-norm dropped":
            return self.norm(heads, f"{name}_norm")
        return heads

    def cached(self, name, new):
        self.cache[name] = torch.cat([self.cache.get(name, new[:, :0]), bfloat8_b(new)], 1)
        past = self.cache[name].clone()
        if self.fault == "second KV block from the wrong page":
            past[:, BLOCK:] = past[:, : past[:, BLOCK:].shape[1]]
        if self.fault == "KV heads in the wrong order":
            return past.repeat(self.config.num_attention_heads // len(past), 1, 1)
        return past.repeat_interleave(self.config.num_attention_heads // len(past), 0)

    def attention(self, rows, name, kind):
        positions = torch.arange(len(rows)) + self.length
        queries = self.rope(self.heads(rows, f"{name}.q"), positions, kind)
        keys = self.cached(f"{name}.k", self.rope(self.heads(rows, f"{name}.k"), positions, kind))
        values = self.cached(f"{name}.v", self.heads(rows, f"{name}.v"))

        distances = positions[:, None] - torch.arange(keys.shape[1])
        is_seen = distances >= 0
        if self.length and self.fault == "decode misses its own token":
            is_seen &= distances > 0
        if kind == "sliding_attention" and self.fault != "sliding window ignored":
            is_seen &= distances < self.config.sliding_window
        scale = self.config.head_dim**-0.5
        scale *= {"attention scale x 1.15": 1.15, "attention scale x 0.71": 0.71}.get(self.fault, 1)
        scores = bfloat16(bfloat8_b(queries) @ keys.mT) * scale
        shares = bfloat16(scores.masked_fill(~is_seen, -math.inf).softmax(-1))
        return self.multiply((shares @ values).transpose(0, 1).flatten(1), f"{name}.o_proj")

    def gated(self, gate, up):
        if self.fault == "gate and up swapped":
            gate, up = up, gate
        if self.is_gemma != (self.fault == "GELU and SiLU swapped"):
            return functional.gelu(gate, approximate="tanh") * bfloat8_b(up)
        return functional.silu(gate) * bfloat8_b(up)

    def experts(self, rows, name):
        scores, chosen = self.multiply(rows, f"{name}.gate").topk(self.config.num_experts_per_tok)
        if self.fault == "experts in the wrong order":
            chosen = chosen ^ 1
        shares = torch.zeros(len(rows), self.config.num_experts).scatter(1, chosen, scores.softmax(-1))
        gate, up = (bfloat8_b(rows) @ self.weights[f"{name}.experts.gate_up_proj"].mT).chunk(2, -1)
        outputs = bfloat8_b(self.gated(bfloat8_b(gate), up)) @ self.weights[f"{name}.experts.down_proj"].mT
        return bfloat16((outputs * shares.T[..., None]).sum(0))

    def feed_forward(self, rows, name):
        if f"{name}.gate.weight" in self.weights:
            return self.experts(rows, name)
        gate = bfloat8_b(self.multiply(rows, f"{name}.gate_proj"))
        return self.multiply(self.gated(gate, self.multiply(rows, f"{name}.up_proj")), f"{name}.down_proj")

    def layer(self, rows, number):
        name = f"layers.{number}"
        kind = self.config.layer_types[number] if self.is_gemma else "full_attention"
        attended = self.attention(self.norm(rows, f"{name}.input_layernorm"), f"{name}.self_attn", kind)
        if not self.is_gemma:
            rows = bfloat16(rows + attended)
            return rows + self.feed_forward(self.norm(rows, f"{name}.post_attention_layernorm"), f"{name}.mlp")
        rows = bfloat16(rows + self.norm(attended, f"{name}.post_attention_layernorm"))
        fed = self.feed_forward(self.norm(rows, f"{name}.pre_feedforward_layernorm"), f"{name}.mlp")
        return rows + self.norm(fed, f"{name}.post_feedforward_layernorm")

    def prefill(self, tokens):
        rows = self.weights["embed_tokens.weight"][tokens]
        if self.is_gemma:
            rows = rows * self.config.hidden_size**0.5
        for number in range(self.config.num_hidden_layers):
            rows = bfloat16(self.layer(rows, number))
        self.length += len(tokens)
        return bfloat8_b(self.multiply(self.norm(rows[-1:], "norm"), "lm_head"))[0]

    def decode(self, token):
        return self.prefill([token])
