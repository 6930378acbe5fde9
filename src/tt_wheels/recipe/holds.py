"""Settle whose pin counts, where two wheels of a set hold the same package."""

from collections.abc import Sequence

from packaging.requirements import Requirement

from tt_wheels.recipe.model import Hold

Held = tuple[Sequence[Hold], Sequence[str]]
"""A recipe's `hold` tables, and the requirements that its source gave for them."""


def _replaced_by(wheel: Held, other_lines: Sequence[str]) -> set[str]:
    rules, lines = wheel
    differing = {Requirement(line).name for line in lines if line not in other_lines}
    replaced = set()
    for rule in rules:
        if rule.name in differing:
            replaced.update(rule.replaces)
    return replaced


def settle(wheels: Sequence[Held]) -> list[str]:
    """All that the set holds."""
    settled = set()
    for _, lines in wheels:
        replaced: set[str] = set()
        for other in wheels:
            replaced |= _replaced_by(other, lines)
        for line in lines:
            if Requirement(line).name not in replaced:
                settled.add(line)
    return sorted(settled)
