"""The stack wheel: no code, only the requirements that tie a set together."""

from collections.abc import Sequence
from pathlib import Path

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from tt_wheels.host.files import sha256_of
from tt_wheels.recipe.holds import settle
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.secrets import without_secrets
from tt_wheels.records import WheelRecord
from tt_wheels.stages import amend
from tt_wheels.stages.audit import audit
from tt_wheels.wheel.metadata import new_wheel
from tt_wheels.wheel.reader import open_wheel, read_metadata


def _requirements(wheels: Sequence[WheelRecord]) -> list[str]:
    held = []
    lines = set()
    for wheel in wheels:
        recipe = Recipe.model_validate(wheel.recipe)
        held.append((recipe.hold, wheel.holds))
        name = wheel.name
        if recipe.extras:
            name += f"[{','.join(recipe.extras)}]"
        lines.add(f"{name}=={wheel.version}")
    return sorted(lines.union(settle(held)))


def unmet_extras(wheels: Sequence[WheelRecord], folder: Path, *, has_stack: bool) -> list[str]:
    """A warning for each `extras` that can have no effect."""
    warnings = []
    for wheel in wheels:
        asked = Recipe.model_validate(wheel.recipe).extras
        if not asked:
            continue
        if not has_stack:
            warnings.append(f"{wheel.name}: `extras` has no effect, as the set has no stack wheel to ask for them")
            continue
        fields, _ = parse_email(read_metadata(folder / wheel.file))
        offered = sorted(map(canonicalize_name, fields.get("provides_extra", [])))
        for extra in asked:
            if extra not in offered:
                warnings.append(f"{wheel.name} has no extra `{extra}`; it has {', '.join(offered) or 'none'}")
    return warnings


def make_stack(name: str, recipe: Recipe, wheels: Sequence[WheelRecord], out: Path) -> WheelRecord:
    with new_wheel(name, "1", recipe.summary, _requirements(wheels)) as new:
        edits = amend.edit_wheel(new, recipe)
        amend.stamp(new, recipe.local_version, None)
        file = new.save(out)
    with open_wheel(file) as wheel:
        return WheelRecord(
            name=name,
            version=str(wheel.version),
            file=file.name,
            sha256=sha256_of(file),
            size=file.stat().st_size,
            route="generated",
            how="from the set's versions",
            edits=edits,
            recipe=without_secrets(recipe.model_dump(exclude_defaults=True)),
            audit=audit(file, wheel, recipe),
        )
