"""The levels of the smoke test, and the rules of each."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["install", "import", "mock", "rehearsal", "simulator", "device", "serve"]
_OF_A_SERVER = ("mesh", "visible devices", "model", "serve arguments", "serve variables", "adapter")


@dataclass(frozen=True)
class Rules:
    chips: Literal["mock", "simulator", "card"] | None
    """A failure on no chips holds back a build's wheels, and one on a mock or the simulator skips no other level."""
    a_pass_shows: str
    """A sentence for the published page."""
    options: tuple[str, ...] = ()
    """The keys of the evidence's `tested` that change what its checks do."""


LEVELS: dict[Level, Rules] = {
    "install": Rules(None, "These very wheels install together, and their requirements are met."),
    "import": Rules(None, "The modules import, and every compiled extension loads."),
    "mock": Rules("mock", "On mock clusters, ttnn finds its devices and its kernels' sources. No kernel runs."),
    "rehearsal": Rules(
        "mock", "The wheels serve a request together on a mock. That shows nothing of answers or speed.", _OF_A_SERVER
    ),
    "simulator": Rules(
        "simulator",
        "Real kernels compute on Tenstorrent's simulator, which is not a card and shows nothing of speed.",
        (*_OF_A_SERVER, "simulator"),
    ),
    "device": Rules(
        "card", "Each tested chip of a real card computes add and matmul as the CPU does.", ("mesh", "visible devices")
    ),
    "serve": Rules(
        "card", "vllm serve runs a real model on a card, and answers a simple question correctly.", _OF_A_SERVER
    ),
}
LADDER = tuple(LEVELS)
"""The order in which the levels are run, shown and stored."""
NEED_HARDWARE = tuple(level for level in LADDER if LEVELS[level].chips == "card")
"""A build runs these levels again even if nothing has changed."""
