"""Repair wheel files one after another. A bad wheel does not stop the rest.

This runs inside build containers too, on Python 3.10 and without pydantic.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels import repair
from tt_wheels.errors import BadInput, Error
from tt_wheels.repair import shrink
from tt_wheels.repair.explain import ExplainedFile, explain
from tt_wheels.repair.plan import RepairPlan
from tt_wheels.system.process import Runner
from tt_wheels.wheel import metadata, sbom
from tt_wheels.wheel.reader import open_wheel


@dataclass
class Outcome:
    input: Path
    file: Path | None = None
    """The wheel that was written or, with --explain, that would be written."""
    dropped: list[str] = field(default_factory=list)
    vendored: list[sbom.Vendored] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    plan: list[ExplainedFile] = field(default_factory=list)
    error: Error | OSError | None = None


def _slim_globs(project: str) -> list[str]:
    from tt_wheels.recipe.recipes import load  # needs pydantic

    recipe = load().by_name.get(canonicalize_name(project))
    return recipe.repair.slim if recipe else []


def _is_built_wheelhouse(folder: Path) -> bool:
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(manifest, dict) and {"format", "wheels"} <= manifest.keys()


@dataclass
class Batch:
    wheels: Sequence[Path]
    folder: Path
    options: repair.Options
    slim: bool
    epoch: int
    only_explain: bool
    _asked_for: set[str] = field(default_factory=set)
    _taken: dict[Path, Path] = field(default_factory=dict)
    """For each input and each result, the input that owns that path."""

    def run(self) -> Iterator[Outcome]:
        if not self.only_explain and _is_built_wheelhouse(self.folder):
            raise BadInput(
                f"{self.folder} holds a built set, whose manifest would no longer be true",
                "Name another folder with -w.",
            )
        for path in self.wheels:
            self._taken.setdefault(path.resolve(), path)
        inputs = list(self._taken.values())
        all_were_read = True
        for path in inputs:
            outcome = Outcome(path)
            try:
                self._repair(outcome)
            except (Error, OSError) as error:
                outcome.error = error
                all_were_read = False
            if path == inputs[-1] and all_were_read:  # an --exclude may be meant for any of the wheels
                outcome.warnings += repair.unused_excludes(self.options, self._asked_for)
            yield outcome

    def _repair(self, outcome: Outcome) -> None:
        with open_wheel(outcome.input) as wheel:
            if self.slim:
                outcome.dropped = shrink.shrink(wheel, duplicates=True, slim=_slim_globs(wheel.name))
            plan = repair.make_plan(wheel, self.options)
            self._asked_for |= plan.names_asked_for()
            if self.only_explain:
                self._explain(plan, outcome)
                return
            repaired = repair.apply(Runner(), plan, self.options)
            self._take_name(wheel.filename, outcome.input)
            outcome.file = wheel.save(self.folder, self.epoch)
        outcome.vendored = repaired.vendored
        outcome.warnings = repaired.warnings

    def _explain(self, plan: RepairPlan, outcome: Outcome) -> None:
        """Fill in the plan before raising a refusal, because the plan helps to understand the refusal."""
        outcome.plan = explain(plan)
        outcome.warnings = repair.plan_warnings(plan)
        plan.raise_if_refused()
        metadata.set_platforms(plan.wheel, repair.platforms(plan, self.options))
        self._take_name(plan.wheel.filename, outcome.input)
        outcome.file = self.folder / plan.wheel.filename

    def _take_name(self, name: str, source: Path) -> None:
        owner = self._taken.setdefault((self.folder / name).resolve(), source)
        if owner != source:
            raise BadInput(
                f"{source} and {owner} would both be {self.folder / name}, so {source} was not written",
                "Repair them into different folders.",
            )
