"""What a project states about itself without being built."""

import tomllib
from pathlib import Path
from typing import Any

from tt_wheels.errors import BadInput


def project_table(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    try:
        return dict(tomllib.loads(file.read_text(encoding="utf-8-sig")).get("project", {})) if file.is_file() else {}
    except ValueError as error:
        raise BadInput(f"{file}: {error}", "Mend that file in the source.") from None
