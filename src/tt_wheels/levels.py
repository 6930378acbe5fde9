"""The levels of the smoke test."""

from typing import Literal, get_args

Level = Literal["install", "import", "mock", "device", "serve", "rehearsal", "simulator"]

LEVELS: tuple[Level, ...] = get_args(Level)
"""The order in JSON, where a released level keeps its place."""

LADDER: tuple[Level, ...] = ("install", "import", "mock", "rehearsal", "simulator", "device", "serve")
"""The order in which the levels are run and shown."""

ADVISORY: tuple[Level, ...] = ("rehearsal",)
"""A failure of these levels is shown, but stops nothing unless the level was required."""

NEED_HARDWARE: tuple[Level, ...] = ("device", "serve")
"""A build runs these levels again even if nothing has changed."""


def depends_on(level: Level, option: str) -> bool:
    """Tell whether a key of the evidence's `tested` can change what the level's checks do."""
    if level in ("install", "import", "mock") or option == "architecture":  # that is found out, and not chosen
        return False
    if option == "simulator":
        return level == "simulator"
    return level != "device" or option in ("mesh", "visible devices")
