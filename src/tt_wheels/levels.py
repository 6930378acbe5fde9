"""The levels of the smoke test."""

from typing import Literal, get_args

Level = Literal["install", "import", "mock", "rehearsal", "simulator", "device", "serve"]

LADDER: tuple[Level, ...] = get_args(Level)
"""The order in which the levels are run, shown and stored."""

NEED_HARDWARE: tuple[Level, ...] = ("device", "serve")
"""A build runs these levels again even if nothing has changed."""


def depends_on(level: Level, option: str) -> bool:
    """Tell whether a key of the evidence's `tested` can change what the level's checks do."""
    if level in ("install", "import", "mock") or option == "architecture":  # that is found out, and not chosen
        return False
    if option == "simulator":
        return level == "simulator"
    return level != "device" or option in ("mesh", "visible devices")
