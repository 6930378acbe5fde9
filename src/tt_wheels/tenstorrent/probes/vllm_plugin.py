"""Load the plugin as a server would: its platform, its worker, and each architecture's class."""

import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points

from tt_wheels.smoke.probes.probe_kit import cause_of, import_error


def _platform_plugins() -> dict[str, str]:
    outcomes = {}
    for plugin in entry_points(group="vllm.platform_plugins"):
        try:
            outcomes[plugin.name] = f"returns {plugin.load()()}"
        except Exception as error:
            outcomes[plugin.name] = f"raises {error!r}"
    return outcomes


def _architectures() -> dict[str, str]:
    """Return the class of each architecture in the models tree, by name: the registry imports none of them."""
    from vllm import ModelRegistry
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    found = {}
    for name, entry in ModelRegistry.models.items():
        if getattr(entry, "module_name", "").startswith("models."):
            found[name] = f"{entry.module_name}:{entry.class_name}"
    return found


def main(
    step: Callable[[str], None], modules: list[str], try_architectures: bool, passed_over: list[str]
) -> dict[str, object]:
    step("choose a platform")
    from vllm.platforms import current_platform

    module_errors = {}
    for module in modules:
        step(f"import {module}")
        module_errors[module] = import_error(module)

    classes = {}
    registry_error = None
    if try_architectures:
        step("register the architectures")
        try:
            classes = _architectures()
        except Exception as error:
            registry_error = cause_of(error)

    architectures: dict[str, str | None] = {}
    for name, place in classes.items():
        if name in passed_over:
            continue
        step(f"load the architecture {name}")
        try:
            pkgutil.resolve_name(place)
            architectures[name] = None
        except Exception as error:
            architectures[name] = cause_of(error)

    return {
        "platform": type(current_platform).__name__,
        "plugins": _platform_plugins(),
        "modules": module_errors,
        "architectures": architectures,
        "registry_error": registry_error,
    }
