"""The model that is served without a card. It is made on the spot, with seeded random weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.tenstorrent.environment import PROBES

FULL_VOCABULARY = 49152
SMALL_VOCABULARY = 2048
"""For the simulator, which takes seconds to multiply by a large head."""


@dataclass(frozen=True)
class SmallModel:
    folder: str
    vocabulary: int
    can_chat: bool = True
    arguments: Sequence[str] = ()
    architecture: str | None = None
    """Only a copy of the user's model has this and `what_was_cut`."""
    what_was_cut: str | None = None


ModelFor = Callable[[str, int], SmallModel]
"""Gives the user's model cut down or else, for this mesh and vocabulary, `tiny_llama`."""


def tiny_llama(venv: Venv, mesh: str, vocabulary: int) -> SmallModel:
    # SmolLM2's heads are known to serve on a P150. Other meshes need a number that their columns divide.
    heads = {"heads": 16, "kv_heads": 8}
    if mesh == "P150":
        heads = {"heads": 9, "kv_heads": 3}
    folder = str(venv.new_folder() / "tiny-llama")
    venv.probe(PROBES / "tiny_llama.py", None, folder=folder, vocabulary=vocabulary, **heads)
    return SmallModel(folder, vocabulary)
