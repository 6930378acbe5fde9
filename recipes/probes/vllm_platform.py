"""Tell which platform vLLM chooses, and which plugins it could choose from."""

from collections.abc import Callable
from importlib.metadata import entry_points


def main(step: Callable[[str], None]) -> dict[str, object]:
    step("choose a platform")
    from vllm.platforms import current_platform

    plugins = {}
    for plugin in entry_points(group="vllm.platform_plugins"):
        try:
            plugins[plugin.name] = f"returns {plugin.load()()}"
        except Exception as error:
            plugins[plugin.name] = f"raises {error!r}"
    return {"platform": type(current_platform).__name__, "plugins": plugins}
