"""Choosing the platform imports this file, and neither the worker nor the runner."""

import json
import os
from pathlib import Path

from vllm.platforms.interface import Platform, PlatformEnum

ADAPTERS = "models.tt_transformers.tt.generator_vllm"
ARCHITECTURES = {
    "TTLlamaForCausalLM": f"{ADAPTERS}:LlamaForCausalLM",
    "TTMistralForCausalLM": f"{ADAPTERS}:MistralForCausalLM",
    # Like upstream, the plugin is ahead of the tree, which lacks this module.
    "TTQwen3_5ForConditionalGeneration": "models.demos.blackhole.qwen36.tt.qwen36_vllm:Qwen36ForCausalLM",
    # Upstream also takes over a few of vLLM's own names, where vLLM has not registered them.
    "UnprefixedForCausalLM": f"{ADAPTERS}:LlamaForCausalLM",
}


def _architectures():
    found = {}
    if os.environ.get("TT_VLLM_BUILTIN_MODELS") != "0":
        found.update(ARCHITECTURES)
    if os.environ.get("EXTRA_MODELS_DIR"):
        for file in Path(os.environ["EXTRA_MODELS_DIR"]).glob("*/vllm_metadata.json"):
            bundle = json.loads(file.read_text())
            found["TT" + bundle["arch"].removeprefix("TT")] = bundle["main_class"]
    return found


def register_tt_models():
    """By name alone: nothing of `models` is imported until vLLM asks for an architecture."""
    from vllm.model_executor.models.registry import ModelRegistry

    for architecture, target in _architectures().items():
        if architecture not in ModelRegistry.get_supported_archs():
            ModelRegistry.register_model(architecture, target)


class TTPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = "tt"
    device_type = "tt"
    simple_compile_backend = "eager"

    @classmethod
    def import_kernels(cls):
        """The empty target has none."""

    @classmethod
    def is_pin_memory_available(cls):
        return False

    @classmethod
    def uses_host_device_handling(cls):
        return True

    @classmethod
    def check_and_update_config(cls, vllm_config):
        from vllm.model_executor.model_loader.utils import get_model_architecture

        register_tt_models()
        if vllm_config.parallel_config.worker_cls == "auto":
            vllm_config.parallel_config.worker_cls = "vllm_tt_plugin.worker.TTWorker"
        vllm_config.scheduler_config.enable_chunked_prefill = False
        vllm_config.scheduler_config.async_scheduling = False
        vllm_config.cache_config.enable_prefix_caching = False

        names = vllm_config.model_config.hf_config.architectures
        names[:] = ["TT" + name.removeprefix("TT") for name in names]
        if not _architectures().keys() & set(names):
            raise ValueError(f"the plugin has no adapter for {names}")
        # The adapter is first imported here, in the API server, before there is an engine.
        get_model_architecture(vllm_config.model_config)
