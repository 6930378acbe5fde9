"""The folder of the probes, the user's settings, and the variables that ttnn and vLLM get."""

import os
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.system.environment import NETWORK, inherited
from tt_wheels.system.files import user_path

PROBES = Path(__file__).parent / "probes"
QUIET = {
    "OMPI_MCA_btl": "self",  # or MPI listens on every interface
    "GLOO_SOCKET_IFNAME": "lo",
    "TT_METAL_INSPECTOR_RPC": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
}
"""These keep ttnn and vLLM off the network."""


@dataclass(frozen=True)
class Chips:
    """A mock, the simulator or a card. A function that gives one raises `MissingOnHost` if it is not there."""

    description: str
    env: dict[str, str]
    """The variables that put ttnn there."""


def hub_env() -> dict[str, str]:
    """Return the variables for the user's Hugging Face cache and login, since a probe's HOME is thrown away."""
    cache = user_path(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    env = {"HF_HOME": str(cache / "huggingface")}
    env.update(inherited("HF_HOME", "HF_HUB_*", "HF_TOKEN", "HF_ENDPOINT", *NETWORK))
    return env
