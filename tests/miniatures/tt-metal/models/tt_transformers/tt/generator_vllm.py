from pathlib import Path

from models.common.naming import PREFIX

CONFIG = (Path(__file__).parent / "prefetcher/prefetcher_config.yaml").read_text()
ARCHITECTURE = f"{PREFIX}LlamaForCausalLM"
