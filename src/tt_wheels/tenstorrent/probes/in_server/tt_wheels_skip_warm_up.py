"""Skip the prefills that tt-metal's generator runs at its first request, whatever the plugin's settings say.

vLLM's worker imports this module for `--worker-extension-cls`.
"""

import contextlib
import importlib
import os
from pathlib import Path


class Extension:
    """Adds nothing to the worker."""


def _skip(*_arguments: object, **_keywords: object) -> None:
    Path(os.environ["TT_WHEELS_SKIPPED_WARM_UP"]).touch()


with contextlib.suppress(ImportError, AttributeError):  # another tree keeps its warm-up
    importlib.import_module("models.tt_transformers.tt.generator").Generator.warmup_model_prefill = _skip
