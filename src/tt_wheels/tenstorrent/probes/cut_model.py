"""Cut a model's config to the fewest layers that keep each kind of layer, and write seeded random weights for it."""

import copy
import json
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tt_wheels.smoke.probes.probe_kit import available_memory, cause_of

BYTES_FOR_EACH_PARAMETER = 8  # the server and the CPU's reference each hold the weights more than once
SHORT_WINDOW = 32
SHORT_CONTEXT = 64
FEW_EXPERTS = 8
GAIN_OF_QK_NORM = 0.875  # attention is then as sharp as without these norms


class Description:
    """The folder with a model's config, which is rewritten for each choice of layers."""

    def __init__(self, folder: Path, trust_code: bool) -> None:
        self.folder = folder
        self.trust_code = trust_code
        self.original = json.loads((folder / "config.json").read_text())
        self.was_quantized = bool(self.original.pop("quantization_config", None))
        (folder / "config.json").write_text(json.dumps(self.original))
        self.text = self.config().get_text_config()
        self.count: int = self.text.num_hidden_layers
        self.per_layer = {}
        for key, value in self.text.to_dict().items():
            if isinstance(value, list) and len(value) == self.count and key != "architectures" and "token" not in key:
                self.per_layer[key] = value

    def config(self) -> Any:
        import transformers

        return transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=self.trust_code)

    def keep(self, layers: list[int]) -> None:
        raw = copy.deepcopy(self.original)
        text = raw.get("text_config") or raw
        text[self.text.attribute_map.get("num_hidden_layers", "num_hidden_layers")] = len(layers)
        for key, values in self.per_layer.items():
            text[key] = [values[layer] for layer in layers]
        (self.folder / "config.json").write_text(json.dumps(raw, indent=1))

    def model(self, device: str) -> Any:
        import torch
        import transformers

        config = self.config()
        loader = transformers.AutoModelForCausalLM
        if hasattr(config, "vision_config"):
            loader = transformers.AutoModelForImageTextToText
        with torch.device(device):
            return loader.from_config(config, dtype=torch.bfloat16, trust_remote_code=self.trust_code)

    def kinds_with(self, layers: list[int]) -> list[str]:
        """Keep these layers, and return the kind of each: its weights' shapes, and its entries in the config."""
        import torch

        self.keep(layers)
        modules = self.model("meta").get_decoder().modules()
        stack = next(each for each in modules if isinstance(each, torch.nn.ModuleList) and len(each) == len(layers))
        kinds = []
        for layer, module in zip(layers, stack, strict=True):
            shapes = [(name, tuple(weight.shape)) for name, weight in module.named_parameters()]
            kinds.append(repr([shapes, [values[layer] for values in self.per_layer.values()]]))
        return kinds


def _scalings(table: Any) -> Iterator[dict[str, Any]]:
    """Yield each RoPE scaling that leaves positions within its original context nearly as they are."""
    if isinstance(table, dict):
        if table.get("rope_type", table.get("type")) in ("llama3", "yarn"):
            yield table
        for inner in table.values():
            yield from _scalings(inner)


def shorten(description: Description, vocabulary: int) -> list[str]:
    """Lower the config's limits until each feature shows in a short sequence. Return each change in words."""
    text = description.original.get("text_config") or description.original
    changes = []

    def lower(table: dict[str, Any], key: str, value: int | None, most: int) -> None:
        if value and value > most:
            table[key] = most
            changes.append(f"{key} from {value} to {most}")

    lower(text, "vocab_size", description.text.vocab_size, vocabulary)
    if (getattr(description.text, "pad_token_id", None) or 0) >= vocabulary:
        text["pad_token_id"] = None
    for key in ("sliding_window", "attention_chunk_size"):
        lower(text, key, getattr(description.text, key, None), SHORT_WINDOW)
    for scaling in _scalings(text):
        key = "original_max_position_embeddings"
        lower(scaling, key, scaling.get(key), SHORT_CONTEXT)
    chosen = getattr(description.text, "num_experts_per_tok", None) or 0
    for key in ("num_experts", "num_local_experts"):  # not DeepSeek's, whose groups must divide them
        lower(text, key, text.get(key), max(FEW_EXPERTS, 2 * chosen))
    return changes


def _choices(kinds: list[str]) -> Iterator[list[int]]:
    """Yield the first layer of each kind, and then ever more of the first layers, for kinds that follow a position."""
    firsts = sorted(kinds.index(kind) for kind in set(kinds))
    yield firsts
    for count in range(firsts[-1] + 1, len(kinds)):
        yield list(range(count))


def cut(description: Description) -> list[int]:
    every_layer = list(range(description.count))
    kinds = description.kinds_with(every_layer)
    for layers in _choices(kinds):
        try:
            if set(description.kinds_with(layers)) == set(kinds):
                return layers
        except Exception:  # another key of the config counts on more layers
            continue
    description.keep(every_layer)
    return every_layer


def _gains(model: Any, exact: Any, epsilon: float, embedding_scale: float) -> dict[int, float]:
    """Return the factor for each weight, by its id, that would otherwise hide a fault or magnify the rounding."""
    gains = {}
    embeddings = model.get_input_embeddings().weight
    last_norm = getattr(model.get_decoder(), "norm", None)
    if last_norm and model.get_output_embeddings().weight is embeddings:  # all logits would be near zero
        gains[id(last_norm.weight)] = exact.matrix_scale(embeddings.shape[-1]) / embedding_scale
    for module in model.modules():
        if hasattr(module, "post_feedforward_layernorm") and hasattr(module.mlp, "down_proj"):
            gains[id(module.mlp.down_proj.weight)] = exact.embedding_scale(epsilon)  # later norms undo the first
    for name, weight in model.named_parameters():
        if name.endswith(("q_norm.weight", "k_norm.weight")):
            gains[id(weight)] = GAIN_OF_QK_NORM
    return gains


def randomise(model: Any, seed: int) -> None:
    """Give every matrix, norm and bias random values that a chip holds exactly."""
    import torch

    exact = runpy.run_path(str(Path(__file__).with_name("exact_weights.py")))["ExactWeights"](seed)
    embeddings = model.get_input_embeddings()
    epsilon = getattr(model.config.get_text_config(), "rms_norm_eps", 1e-5)
    scale = exact.embedding_scale(epsilon, float(getattr(embeddings, "embed_scale", 1)))
    gains = _gains(model, exact, epsilon, scale)
    for name, weight in model.named_parameters():
        gain = gains.get(id(weight), 1)
        if weight is embeddings.weight:
            values = exact.matrix(weight.shape, scale)
        elif name.endswith("bias"):
            values = exact.bias(weight.shape)
        elif "norm" in name:
            values = exact.norm(weight.shape) * gain
            if not weight.any():  # Gemma adds 1 to them
                values -= 1
        elif weight.dim() > 1:
            values = exact.matrix(weight.shape) * gain
        else:
            continue
        weight.data.copy_(torch.from_numpy(values))


def main(step: Callable[[str], None], folder: str, trust_code: bool, vocabulary: int | None) -> dict[str, object]:
    """With a `vocabulary`, also shorten the config."""
    step("import transformers")
    import torch

    step("cut the config")
    try:
        description = Description(Path(folder), trust_code)
        changes = []
        if vocabulary:
            changes = shorten(description, vocabulary)
        layers = cut(description)
    except Exception as error:
        return {"cannot": f"transformers cannot build it: {cause_of(error).splitlines()[0]}"}
    parameters = description.model("meta").num_parameters()
    if parameters * BYTES_FOR_EACH_PARAMETER > available_memory():
        gigabytes = parameters * BYTES_FOR_EACH_PARAMETER / 1e9
        return {"cannot": f"even {len(layers)} of its layers need about {gigabytes:.0f} GB of free memory"}

    step("write the weights")
    torch.manual_seed(0)
    model = description.model("cpu")
    randomise(model, seed=0)
    written = Path(folder, "written")  # with a config of transformers' own making, which is not wanted
    model.save_pretrained(written)
    for file in written.glob("*.safetensors*"):
        file.rename(Path(folder, file.name))

    heads = getattr(description.text, "num_attention_heads", 0)
    return {
        "layers": layers,
        "all_layers": description.count,
        "was_quantized": description.was_quantized,
        "changes": changes,
        "vocabulary": model.config.get_text_config().vocab_size,
        "heads": heads,
        "kv_heads": getattr(description.text, "num_key_value_heads", None) or heads,
    }
