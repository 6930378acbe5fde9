"""Get a server's tokens with their log-probabilities, and those that the CPU computes from the same weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.tenstorrent.environment import PROBES
from tt_wheels.tenstorrent.serving.client import Client

TOKENS = 6  # one from the prefill, and five from decode steps


class NoReference(MissingOnHost):
    """The CPU cannot compute this model."""


@dataclass(frozen=True)
class Continuation:
    prompt: list[int]
    tokens: list[int]
    logprobs: list[dict[int, float]]
    """For each step, those of the chosen token, which comes first, and of the likeliest tokens."""


@dataclass(frozen=True)
class CpuResult:
    logprobs: list[float]
    """Of the tokens that the server reported, in their order."""
    best: float
    """Of the CPU's own likeliest token."""
    spread: float
    """The standard deviation over the whole vocabulary."""


@dataclass(frozen=True)
class Step:
    request: int
    number: int
    """0 is the prefill."""
    position: int
    """Of the last token that the model had read, from 0."""
    served: list[float]
    cpu: list[CpuResult]
    """A near tie between experts gives several right results."""

    @property
    def phase(self) -> str:
        return "decode" if self.number else "prefill"

    @property
    def place(self) -> str:
        name = f"decode step {self.number}" if self.number else "the prefill"
        return f"{name} of request {self.request} (position {self.position})"


def _continuation(choice: Mapping[str, Any]) -> Continuation:
    reported = choice["logprobs"]
    logprobs = []
    for token, own, others in zip(
        choice["token_ids"], reported["token_logprobs"], reported["top_logprobs"], strict=True
    ):
        step = {token: float(own)}
        step.update({int(name.removeprefix("token_id:")): float(value) for name, value in others.items()})
        logprobs.append(step)
    return Continuation(choice["prompt_token_ids"], choice["token_ids"], logprobs)


def ask(client: Client, model: str, prompts: Sequence[object], likeliest: int) -> list[Continuation]:
    """Have the server continue all prompts at once, and report this many of the likeliest tokens of each step."""
    body = {
        "model": model,
        "prompt": prompts,
        "max_tokens": TOKENS,
        "temperature": 0,
        "repetition_penalty": 1,  # or the model's own generation_config.json may choose other tokens
        "ignore_eos": True,
        "logprobs": likeliest,
        "return_token_ids": True,
        "return_tokens_as_token_ids": True,
    }
    choices = client.field("/v1/completions", body, "choices")
    try:
        found = [_continuation(choice) for choice in choices]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Failed("/v1/completions did not return the tokens with their log-probabilities") from None
    counts = [len(each.tokens) for each in found]
    if counts != [TOKENS] * len(prompts):
        raise Failed(f"/v1/completions gave {counts} tokens with log-probabilities, not {TOKENS} for each prompt")
    fewest = min(len(step) for each in found for step in each.logprobs)
    if fewest < likeliest:
        raise Failed(f"/v1/completions gave {fewest} of the {likeliest} likeliest tokens that were asked for")
    return found


def steps_of(continuations: Sequence[Continuation], scores: Sequence[Any]) -> list[Step]:
    """Join the server's answers with the CPU's `scores`. The prefills come first, and then each decode step."""
    steps = []
    for request, (continuation, cpu_steps) in enumerate(zip(continuations, scores, strict=True), start=1):
        for number, (served, results) in enumerate(zip(continuation.logprobs, cpu_steps, strict=True)):
            position = len(continuation.prompt) - 1 + number
            cpu = [CpuResult(**result) for result in results]
            steps.append(Step(request, number, position, list(served.values()), cpu))
    return sorted(steps, key=lambda step: step.number)


def beside_the_cpu(
    venv: Venv, weights: str, continuations: Sequence[Continuation], env: Mapping[str, str], *, trust_code: bool = False
) -> list[Step]:
    """Score each step on the CPU, after the same tokens. `weights` is a folder, or a model in the hub's cache."""
    questions = []
    for each in continuations:
        questions.append({"prompt": each.prompt, "tokens": each.tokens, "wanted": list(map(list, each.logprobs))})
    env = {**env, "HF_HUB_OFFLINE": "1"}
    answer = venv.probe(
        PROBES / "cpu_logprobs.py", env, weights=weights, continuations=questions, trust_code=trust_code
    )
    if "cannot" in answer:
        raise NoReference(f"the CPU cannot compute the model to compare with: {answer['cannot']}")
    return steps_of(continuations, answer["scores"])
