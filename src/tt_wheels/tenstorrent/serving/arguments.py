"""Read the user's arguments of `vllm serve`, and change them for an adapter or for a server without a card."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tt_wheels.errors import Failed

_NEED_THE_REAL_MODEL = (
    "revision",
    "code-revision",
    "tokenizer",
    "tokenizer-revision",
    "hf-config-path",
    "download-dir",
)
_NEED_THE_REAL_WEIGHTS = ("quantization", "load-format", "speculative-config")
_MOVE_OR_LOCK_THE_SERVER = ("host", "port", "uds", "api-key", "served-model-name", "ssl-keyfile", "ssl-certfile")
_HIDE_THE_QUEUE = ("disable-log-stats",)
_SHORT_NAMES = {"q": "quantization", "dp": "data-parallel-size"}


@dataclass
class Option:
    words: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Return the name in one spelling. vLLM takes `_` for `-`, and `--name.key` for a part of a JSON value."""
        name = self.words[0].lstrip("-").partition("=")[0].partition(".")[0].replace("_", "-")
        return _SHORT_NAMES.get(name, name)

    @property
    def keys(self) -> list[str]:
        return self.words[0].partition("=")[0].split(".")[1:]

    @property
    def value(self) -> str:
        return self.words[0].partition("=")[2] or " ".join(self.words[1:])


def _options(arguments: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    for word in arguments:
        is_a_name = word.startswith("-") and not word[1:2].isdigit()
        if is_a_name or not options:
            options.append(Option())
        options[-1].words.append(word)
    return options


def has_option(arguments: Sequence[str], name: str) -> bool:
    return any(option.name == name for option in _options(arguments))


def value_of(arguments: Sequence[str], name: str) -> str | None:
    values = [option.value for option in _options(arguments) if option.name == name]
    return values[-1] if values else None


def _without(arguments: Sequence[str], names: Collection[str]) -> list[str]:
    return [word for option in _options(arguments) if option.name not in names for word in option.words]


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def json_value_of(arguments: Sequence[str], name: str) -> dict[str, Any]:
    """Return an option's JSON object, whether it was given whole or key by key."""
    whole: dict[str, Any] = {}
    for option in _options(arguments):
        if option.name != name:
            continue
        value = _as_json(option.value)
        if option.keys:
            part = whole
            for key in option.keys[:-1]:
                part = part.setdefault(key, {})
            part[option.keys[-1]] = value
        elif isinstance(value, dict):
            whole = value
        else:
            raise Failed(f"the value of --{name} is not a JSON object: {option.value}")
    return whole


def with_adapter(arguments: Sequence[str], architecture: str, adapter: str | None) -> list[str]:
    """Have vLLM take this class for the architecture, under the name that the plugin gives it."""
    if not adapter:
        return list(arguments)
    overrides = json_value_of(arguments, "model-class-overrides")
    overrides[f"TT{architecture.removeprefix('TT')}"] = adapter
    return [*_without(arguments, ["model-class-overrides"]), f"--model-class-overrides={json.dumps(overrides)}"]


def without_a_card(
    arguments: Sequence[str], plugin_settings: Mapping[str, object], forced: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Return the arguments for a small model, with these settings and options. Also return each change in words."""
    impossible = (*_NEED_THE_REAL_MODEL, *_NEED_THE_REAL_WEIGHTS, *_MOVE_OR_LOCK_THE_SERVER, *_HIDE_THE_QUEUE)
    changes = [f"--{name} is left out" for name in impossible if has_option(arguments, name)]
    result = _without(arguments, [*impossible, *forced, "additional-config"])
    for name, value in forced.items():
        result.append(f"--{name}={value}")
        if value_of(arguments, name) != value:
            changes.append(f"--{name} is {value}")

    config = json_value_of(arguments, "additional-config")
    settings = config.setdefault("tt", {})
    for name, setting in plugin_settings.items():
        if settings.get(name) != setting:
            settings[name] = setting
            changes.append(f"{name} in --additional-config is {json.dumps(setting)}")
    return [*result, "--additional-config", json.dumps(config)], changes
