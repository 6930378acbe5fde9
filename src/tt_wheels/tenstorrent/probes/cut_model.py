"""Cut a model's config to the fewest layers that keep each kind of layer, and write seeded random weights for it."""

import copy
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tt_wheels.smoke.probes.probe_kit import available_memory, cause_of

BYTES_FOR_EACH_PARAMETER = 8  # the server and the CPU's reference each hold the weights more than once
# Attention then weighs enough, and the likeliest tokens stand out enough, for a fault to show in the log-probabilities.
GAIN_OF_ATTENTION = 2
GAIN_OF_HEAD = 3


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


def _choices(kinds: list[str]) -> Iterator[list[int]]:
    """Yield the first layer of each kind, and then ever more of the first layers, for kinds that follow a position."""
    firsts = sorted(kinds.index(kind) for kind in set(kinds))
    yield firsts
    for count in range(firsts[-1] + 1, len(kinds)):
        yield list(range(count))


def _cut(description: Description) -> list[int]:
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


def _randomise(model: Any) -> None:
    """Give each matrix seeded random values. Norms and biases keep those that the model starts with."""
    head = model.get_output_embeddings().weight
    embeddings = model.get_input_embeddings().weight
    for name, weight in model.named_parameters():
        if weight.dim() < 2:
            continue
        deviation = weight.shape[-1] ** -0.5
        if weight is head:
            deviation *= GAIN_OF_HEAD
        elif weight is embeddings:
            deviation = 1
        elif ".o_proj." in name:
            deviation *= GAIN_OF_ATTENTION
        weight.data.normal_(0, deviation)


def main(step: Callable[[str], None], folder: str, trust_code: bool) -> dict[str, object]:
    step("import transformers")
    import torch

    step("cut the config")
    try:
        description = Description(Path(folder), trust_code)
        layers = _cut(description)
    except Exception as error:
        return {"cannot": f"transformers cannot build it: {cause_of(error).splitlines()[0]}"}
    parameters = description.model("meta").num_parameters()
    if parameters * BYTES_FOR_EACH_PARAMETER > available_memory():
        gigabytes = parameters * BYTES_FOR_EACH_PARAMETER / 1e9
        return {"cannot": f"even {len(layers)} of its layers need about {gigabytes:.0f} GB of free memory"}

    step("write the weights")
    torch.manual_seed(0)
    model = description.model("cpu")
    _randomise(model)
    written = Path(folder, "written")  # with a config of transformers' own making, which is not wanted
    model.save_pretrained(written)
    for file in written.glob("*.safetensors*"):
        file.rename(Path(folder, file.name))

    heads = getattr(description.text, "num_attention_heads", 0)
    return {
        "layers": layers,
        "all_layers": description.count,
        "was_quantized": description.was_quantized,
        "vocabulary": description.text.vocab_size,
        "heads": heads,
        "kv_heads": getattr(description.text, "num_key_value_heads", None) or heads,
    }
