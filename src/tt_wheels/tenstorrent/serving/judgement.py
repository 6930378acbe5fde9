"""Judge a server's tokens by their log-probabilities, against those that the CPU computes from the same weights.

Equal tokens would be the wrong test: rounding can swap two tokens that are almost equally likely, and then all that
follows differs. So the CPU scores each token that the server returned, after the same prefix.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.tenstorrent.environment import PROBES
from tt_wheels.tenstorrent.serving.client import Client

LIMIT = 1.0  # on the simulator, the real models were within 0.41, and 4.36 off with RoPE's sign flipped
TOKENS = 6  # one from the prefill, and five from decode steps
TEXT_PROMPTS = ["The days of the week are Monday, Tuesday, Wednesday,", "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,"]
"""For real weights, which a card rounds to as few as four bits. That moves a likely token least."""

Scores = Sequence[Sequence[Mapping[str, float]]]
"""For each token of each continuation, the CPU's log-probability of that `token`, and of its own `best` token."""


class NoReference(MissingOnHost):
    """The CPU cannot compute this model."""


@dataclass(frozen=True)
class Continuation:
    prompt: list[int]
    tokens: list[int]
    logprobs: list[float]


def token_prompts(vocabulary: int) -> list[list[int]]:
    """Return prompts for random weights. They differ in length, so that two requests are at different positions."""
    seeded = random.Random(0)
    ordinary = range(vocabulary // 4, vocabulary // 2)  # special tokens are at either end
    return [seeded.choices(ordinary, k=length) for length in (23, 9)]


def ask(client: Client, model: str, prompts: Sequence[object]) -> list[Continuation]:
    """Have the server continue all prompts at once, with its likeliest tokens."""
    body = {
        "model": model,
        "prompt": prompts,
        "max_tokens": TOKENS,
        "temperature": 0,
        "repetition_penalty": 1,  # or the model's own generation_config.json may choose other tokens
        "ignore_eos": True,
        "logprobs": 1,
        "return_token_ids": True,
    }
    choices = client.field("/v1/completions", body, "choices")
    try:
        found = [
            Continuation(choice["prompt_token_ids"], choice["token_ids"], choice["logprobs"]["token_logprobs"])
            for choice in choices
        ]
        counts = [min(len(each.tokens), len(each.logprobs)) for each in found]
    except (LookupError, TypeError):
        raise Failed("/v1/completions did not return the tokens with their log-probabilities") from None
    if counts != [TOKENS] * len(prompts):
        raise Failed(f"/v1/completions gave {counts} tokens with log-probabilities, not {TOKENS} for each prompt")
    return found


def _problem(served: float, cpu: Mapping[str, float]) -> str | None:
    is_close = abs(served - cpu["token"]) <= LIMIT  # false for NaN
    if not is_close:
        return f"has the log-probability {served:.2f}, and {cpu['token']:.2f} on the CPU"
    if cpu["best"] - cpu["token"] > 2 * LIMIT:  # each of the two tokens may be off by the limit
        return f"is not the likeliest: the CPU gives it {cpu['token']:.2f}, and another {cpu['best']:.2f}"
    return None


def compare(continuations: Sequence[Continuation], scores: Scores) -> str:
    """Fail if a token is too far from the CPU's result. Return a sentence on how close the tokens were."""
    problems = []
    differences = []
    for request, (continuation, cpu_scores) in enumerate(zip(continuations, scores, strict=True), start=1):
        for step, (served, cpu) in enumerate(zip(continuation.logprobs, cpu_scores, strict=True)):
            differences.append(abs(served - cpu["token"]))
            problem = _problem(served, cpu)
            if problem:
                phase = f"decode step {step}" if step else "the prefill"
                problems.append(f"in request {request}, the token of {phase} {problem}")
    if problems:
        summary = f"{len(problems)} of {len(differences)} tokens are not what the CPU computes"
        raise Failed("\n".join([f"{summary}: off by up to {max(differences):.2f}, with a limit of {LIMIT}", *problems]))
    return (
        f"The log-probabilities of {len(differences)} tokens, from {len(continuations)} requests at once, "
        f"are within {max(differences):.2f} of the CPU's (limit {LIMIT})."
    )


def judge(
    venv: Venv, weights: str, continuations: Sequence[Continuation], env: Mapping[str, str], *, trust_code: bool = False
) -> str:
    """Score the continuations on the CPU, and `compare` them. `weights` is a folder, or a model in the hub's cache."""
    pairs = [[each.prompt, each.tokens] for each in continuations]
    env = {**env, "HF_HUB_OFFLINE": "1"}
    answer = venv.probe(PROBES / "cpu_logprobs.py", env, weights=weights, continuations=pairs, trust_code=trust_code)
    if "cannot" in answer:
        raise NoReference(f"the CPU cannot compute the model to compare with: {answer['cannot']}")
    return compare(continuations, answer["scores"])
