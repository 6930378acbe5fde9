"""Where the probes are, and the settings that keep ttnn and vLLM off the network."""

from pathlib import Path

PROBES = Path(__file__).parents[1] / "probes"
QUIET = {
    "OMPI_MCA_btl": "self",  # or MPI listens on every interface
    "TT_METAL_INSPECTOR_RPC": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
}
