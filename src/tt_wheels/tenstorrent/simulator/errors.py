"""Tell a limit of the simulator from a fault of the wheels. The simulator prints one line, and ends the process."""

import re

from tt_wheels.errors import Error, Failed, MissingOnHost
from tt_wheels.smoke.request import TryAgain

_ERROR = re.compile(r"\[\d+\] ERROR: (?P<text>(?P<category>\w+): .*)")
_BLAME_THE_SOFTWARE = ("UndefinedBehavior", "NonContractualBehavior", "UnpredictableValueUsed")
_BLAME_THE_HOST = ("SystemError", "ConfigurationError")


def error_in(output: str, activity: str) -> Error | None:
    """Return the simulator's error in a process's output: `Failed` only if the simulator blames the software."""
    found = _ERROR.search(output)
    if not found:
        return None
    text = found["text"].strip()
    if found["category"] in _BLAME_THE_SOFTWARE:
        return Failed(
            f"{activity} does something that the hardware does not define: {text}",
            "A card may seem to run it, but its results cannot be relied on.",
        )
    if found["category"] in _BLAME_THE_HOST:
        return TryAgain(f"the simulator cannot work on this host: {text}")
    return MissingOnHost(f"{activity} is beyond this simulator: {text}; try a newer library with --simulator FILE")
