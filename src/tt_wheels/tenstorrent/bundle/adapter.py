"""Find the class that serves a bundle's model, and import it as the bundle will."""

import os
from dataclasses import dataclass

from tt_wheels.errors import Failed
from tt_wheels.recipe.model import SITE_PACKAGES
from tt_wheels.smoke.environment.venv import InstalledSet, ProbeFailed
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.tenstorrent.bundle.options import ServingOptions
from tt_wheels.tenstorrent.environment import PROBES, hub_env


@dataclass(frozen=True)
class Adapter:
    architecture: str
    module: str
    class_name: str

    @property
    def model_py(self) -> str:
        return f"from {self.module} import {self.class_name}  # noqa: F401\n"

    @property
    def main_class(self) -> str:
        return f"model:{self.class_name}"


def _filled_in(env: dict[str, str], venv: InstalledSet) -> dict[str, str]:
    return {name: value.replace(SITE_PACKAGES, str(venv.site_packages)) for name, value in env.items()}


def _find(venv: InstalledSet, settings: SmokeOptions, serving: ServingOptions) -> Adapter:
    """Only the installed plugin knows which class it registers."""
    architecture, place = venv.probe(
        PROBES / "adapter_class.py",
        {**hub_env(), **_filled_in(settings.serve_env, venv)},
        weights=settings.model,
        revision=serving.revision,
        architecture=serving.architecture,
        adapter=settings.adapter,
    )
    module, _, class_name = place.partition(":")
    return Adapter(architecture, module, class_name)


def _import_through_model_py(venv: InstalledSet, adapter: Adapter, serving: ServingOptions) -> None:
    folder = venv.new_folder()
    (folder / "model.py").write_text(adapter.model_py)
    env = _filled_in(serving.env, venv)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))
    cause = venv.probe(PROBES / "adapter.py", env, adapter=adapter.main_class)
    if cause:
        raise Failed(
            f"the bundle's wheels cannot import {adapter.module}:{adapter.class_name}: {cause}",
            "The adapter must be in a wheel of the set, and use no package called `model`, which model.py hides.",
        )


def working_adapter(venv: InstalledSet, settings: SmokeOptions, serving: ServingOptions) -> Adapter:
    try:
        adapter = _find(venv, settings, serving)
        _import_through_model_py(venv, adapter, serving)
    except ProbeFailed as error:
        failure = Failed(f"the bundle's wheels cannot {error.probe_step}", "Check the model's `weights` and `adapter`.")
        failure.excerpt = error.excerpt
        raise failure from None
    return adapter
