"""Judge a server's log-probabilities against the CPU's.

Equal tokens would be the wrong test: rounding can swap two tokens that are almost equally likely, and then all that
follows differs.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tt_wheels.errors import Failed
from tt_wheels.tenstorrent.serving.answers import CpuResult, Step
from tt_wheels.tenstorrent.serving.small_model import ordinary_tokens

TEXT_PROMPTS = ["The days of the week are Monday, Tuesday, Wednesday,", "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,"]
"""For real weights, which a card rounds to as few as four bits. That moves a likely token least."""
_PROMPT_LENGTHS = (62, 30)  # decoding then crosses a KV block of 64 tokens, and a tile of 32


def token_prompts(vocabulary: int) -> list[list[int]]:
    """Return the prompts for random weights."""
    seeded = random.Random(0)
    return [seeded.choices(ordinary_tokens(vocabulary), k=length) for length in _PROMPT_LENGTHS]


def _root_mean_square(values: Sequence[float]) -> float:
    return math.sqrt(sum(value**2 for value in values) / len(values))


def _error_of_the_likeliest(served: Sequence[float], cpu: CpuResult) -> float:
    """Return the root mean square of the differences, less their mean, as a share of the CPU's spread."""
    differences = [own - right for own, right in zip(served, cpu.logprobs, strict=True)]
    mean = sum(differences) / len(differences)
    error = _root_mean_square([difference - mean for difference in differences])
    shortfall = cpu.best - cpu.logprobs[0]  # shows a likely token that the server has lost
    return max(error, shortfall / 4) / cpu.spread


def _error_of_the_chosen(served: Sequence[float], cpu: CpuResult) -> float:
    shortfall = cpu.best - cpu.logprobs[0]  # each of the two tokens may be off by the limit
    return max(abs(served[0] - cpu.logprobs[0]), shortfall / 2)


@dataclass(frozen=True)
class Rule:
    likeliest: int
    """How many tokens the server must report for each step."""
    limit: float
    measure: Callable[[Sequence[float], CpuResult], float]
    combine: Callable[[Sequence[float]], float]
    """Gives a phase's error from those of its steps."""

    def error(self, step: Step) -> float:
        if not all(map(math.isfinite, step.served)):
            return math.inf
        return min(self.measure(step.served, result) for result in step.cpu)

    def phase_errors(self, steps: Sequence[Step]) -> dict[str, float]:
        errors = {}
        for phase in ("prefill", "decode"):
            errors[phase] = self.combine([self.error(step) for step in steps if step.phase == phase])
        return errors


FOR_EXACT_WEIGHTS = Rule(20, 0.085, _error_of_the_likeliest, _root_mean_square)  # docs/figures.md has its margins
FOR_REAL_WEIGHTS = Rule(1, 1.0, _error_of_the_chosen, max)


def judge(steps: Sequence[Step], rule: Rule) -> str:
    """Fail if a phase is too far from the CPU's result. Return a sentence on how close each phase was."""
    errors = rule.phase_errors(steps)
    figures = f"{errors['prefill']:.3f} in prefill and {errors['decode']:.3f} in decode, with a limit of {rule.limit}"
    wrong = [step for step in steps if errors[step.phase] > rule.limit and rule.error(step) > rule.limit]
    if not wrong:
        return f"{len(steps)} steps are as on the CPU: the error is {figures}."
    lines = [
        f"{len(wrong)} of {len(steps)} steps are not what the CPU computes, first {wrong[0].place}",
        f"The error is {figures}:",
    ]
    lines += [f"  {rule.error(step):.3f} in {step.place}" for step in wrong]
    raise Failed("\n".join(lines))
