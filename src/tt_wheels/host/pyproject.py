"""What a project states about itself without being built."""

import tomllib
from pathlib import Path
from typing import Any

from tt_wheels.errors import BadInput


def project_table(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    if not file.is_file():
        return {}
    try:
        content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return dict(content.get("project", {}))
    except ValueError as error:
        raise BadInput(f"{file}: {error}", "Fix that file in the source.") from None
