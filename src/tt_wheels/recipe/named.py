"""Read the release that a file of another wheel names."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tt_wheels.errors import Failed

if TYPE_CHECKING:  # slow to import, and the smoke checks have no other use for it
    from tt_wheels.recipe.model import NamedBy

# The values end up in commands, so only plain words are taken.
_ASSIGNMENT = re.compile(r"(?m)^(\w+)=['\"]?([\w./:+-]*)['\"]?\s*$")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def shell_variables(content: bytes) -> dict[str, str]:
    return dict(_ASSIGNMENT.findall(content.decode(errors="replace")))


@dataclass(frozen=True)
class Naming:
    """The variables of that file."""

    place: str
    variables: dict[str, str]
    cpu: str

    def fill(self, template: str, next_step: str) -> str:
        def value_of(placeholder: re.Match[str]) -> str:
            value = self.variables.get(placeholder[1])
            if not value:
                raise Failed(f"{self.place} does not set {placeholder[1]}", next_step)
            return value

        return _PLACEHOLDER.sub(value_of, template.replace("{cpu}", self.cpu))


def read_naming(wheel: Path, rules: "NamedBy", cpu: str) -> Naming:
    """Return the variables of the file that `rules` names in the wheel. A missing file has none."""
    variables = {}
    with zipfile.ZipFile(wheel) as archive:
        if rules.file in archive.namelist():
            variables = shell_variables(archive.read(rules.file))
    return Naming(f"{rules.file} in {wheel.name}", variables, cpu)
