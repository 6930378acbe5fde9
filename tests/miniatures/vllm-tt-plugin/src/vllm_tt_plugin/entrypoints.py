import importlib


def _has_ttnn():
    try:
        importlib.import_module("ttnn")
    except Exception:
        return False
    return True


def platform_plugin():
    if not _has_ttnn():
        return None
    return "vllm_tt_plugin.platform.TTPlatform"


def register():
    if _has_ttnn():
        from vllm_tt_plugin.platform import register_tt_models

        register_tt_models()
