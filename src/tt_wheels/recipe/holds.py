"""Settle whose pin counts, where two wheels of a set hold the same package."""

from collections.abc import Sequence

from packaging.requirements import Requirement

from tt_wheels.recipe.model import Hold

Held = tuple[Sequence[Hold], Sequence[str]]
"""A recipe's `hold` tables, and the requirements that its source gave for them."""


def _replaced_by(wheel: Held, other_lines: Sequence[str]) -> set[str]:
    rules, lines = wheel
    differing = {Requirement(line).name for line in lines if line not in other_lines}
    return {name for rule in rules if rule.name in differing for name in rule.replaces}


def settle(wheels: Sequence[Held]) -> list[list[str]]:
    """What each wheel still holds."""
    settled = []
    for number, (_, lines) in enumerate(wheels):
        replaced: set[str] = set()
        for other in [*wheels[:number], *wheels[number + 1 :]]:
            replaced |= _replaced_by(other, lines)
        settled.append([line for line in lines if Requirement(line).name not in replaced])
    return settled
