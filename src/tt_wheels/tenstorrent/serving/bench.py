"""Measure a server with `vllm bench serve`."""

import json
import os
import re
import secrets
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from tt_wheels.errors import BadInput, Failed
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.serving.defaults import MAX_SEQUENCES

FIGURES = {"ttft_ms": "median_ttft_ms", "tpot_ms": "median_tpot_ms", "tokens_per_s": "output_throughput"}
ROUNDS = 5
CHAT_TEMPLATE_TOKENS = 64


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid")
    input: PositiveInt
    output: PositiveInt
    concurrency: PositiveInt = 1
    reference: dict[Literal["ttft_ms", "tpot_ms", "tokens_per_s"], float] | None = None


class Shapes(BaseModel):
    model_config = ConfigDict(extra="forbid")
    format: Literal[1] = 1
    model: str | None = None
    mesh: str = ""
    shape: list[Shape]


def read_shapes(file: Path | None) -> Shapes:
    file = file or Path(__file__).with_name("bench.toml")
    try:
        return Shapes.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise BadInput(f"{file}: {error}", "Each [[shape]] has `input`, `output` and `concurrency`.") from None


def is_one_token_repeated(answer: object) -> bool:
    """Tell whether an answer is that of a mock, where all logits are zero and the first token always wins."""
    if not isinstance(answer, str):
        return False
    # A special token is decoded as nothing.
    return not answer.strip() or bool(re.fullmatch(r"(.+?)\1{7,}", "".join(answer.split())))


def past_capacity(shape: Shape, context: int | None, sequences: int | None) -> str | None:
    if context and shape.input + shape.output + CHAT_TEMPLATE_TOKENS > context:
        return f"past the context of {context} tokens"
    if sequences and shape.concurrency > sequences:
        return f"past the server's {sequences} sequences"
    return None


def sequences_of(arguments: list[str]) -> int:
    """Return how many requests a server that we started with these arguments takes at once."""
    given = re.findall(r"--max[-_]num[-_]seqs[= ](\d+)", " ".join(arguments))
    if given:
        return int(given[-1])
    return MAX_SEQUENCES


def _tokenizer(server: Client, model: str) -> str:
    """Return the model's root, since its served name may be made up, unless that is a folder on another host."""
    root = server.models().get(model, {}).get("root")
    if not root or (Path(root).is_absolute() and not os.access(root, os.R_OK)):
        return model
    return str(root)


def _without_proxy_for_loopback(env: Mapping[str, str]) -> dict[str, str]:
    hosts = [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1", "localhost", "::1"]
    no_proxy = ",".join(filter(None, hosts))
    if hosts[0] == "*":  # it means every host only when it stands alone
        no_proxy = "*"
    return {**env, "no_proxy": no_proxy, "NO_PROXY": no_proxy}


def measure(venv: Venv, env: Mapping[str, str], server: Client, model: str, shape: Shape) -> dict[str, Any]:
    folder = venv.new_folder()
    prompts = shape.concurrency * ROUNDS
    options = {
        "backend": "openai-chat",
        "base-url": server.url,
        "endpoint": "/v1/chat/completions",
        "model": model,
        "tokenizer": _tokenizer(server, model),
        "temperature": 0,  # as the published figures were measured
        "dataset-name": "random",
        "seed": secrets.randbelow(2**31),  # with one seed, prompts repeat and the prefix cache answers for the model
        "random-input-len": shape.input,
        "random-output-len": shape.output,
        "max-concurrency": shape.concurrency,
        "num-prompts": prompts,
        "num-warmups": shape.concurrency,  # the first request of a shape pays for compiling its kernels
        "result-filename": "result.json",
    }
    command: list[str | Path] = [venv.folder / "bin/vllm", "bench", "serve", "--ignore-eos", "--save-result"]
    command += [f"--{name}={value}" for name, value in options.items()]
    # The client needs no plugin, and must not reach for the card that the server holds.
    env = {**_without_proxy_for_loopback(env), "OPENAI_API_KEY": server.key or "", "VLLM_PLUGINS": ""}
    venv.runner("bench").run(command, cwd=folder, env=venv.env(folder, env), timeout=server.timeout * ROUNDS)
    result = json.loads((folder / "result.json").read_text())
    # It exits 0, with zeros, even when every request was refused.
    if result["completed"] != prompts or result.get("failed"):
        raise Failed(f"only {result['completed']} of {prompts} benchmark requests completed")
    return {name: result[key] for name, key in FIGURES.items()}
