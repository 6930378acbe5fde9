"""Import the user's adapter, and return why that fails."""

import pkgutil
from collections.abc import Callable

from tt_wheels.smoke.probes.probe_kit import cause_of


def main(step: Callable[[str], None], adapter: str) -> str | None:
    step(f"import {adapter}")
    try:
        pkgutil.resolve_name(adapter)
    except Exception as error:
        return cause_of(error)
    return None
