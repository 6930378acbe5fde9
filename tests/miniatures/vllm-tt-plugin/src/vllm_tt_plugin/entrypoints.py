import importlib


def platform_plugin():
    try:
        importlib.import_module("ttnn")
    except ImportError:
        return None
    return "vllm_tt_plugin.platform.TTPlatform"


def register():
    from vllm import ModelRegistry

    ModelRegistry.register_model("TTLlamaForCausalLM", "models.tt_transformers.tt.generator_vllm:LlamaForCausalLM")
