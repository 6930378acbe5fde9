"""Docker or podman."""

import functools
import os
import shutil

from tt_wheels.system.process import Runner


@functools.cache
def engine() -> str | None:
    """Return the user's choice, or else the first engine that answers. docker is often there without its daemon."""
    setting = os.environ.get("CIBW_CONTAINER_ENGINE", "").partition(";")[0]
    chosen = setting.strip().removeprefix("name:").strip()
    names = ["docker", "podman"]
    if chosen:
        names = [chosen]
    for name in names:
        if shutil.which(name) and Runner().run([name, "info"], check=False, timeout=8).ok:
            return name
    return None


def image_id(image: str) -> str | None:
    program = engine()
    if not program:
        return None
    process = Runner().run([program, "image", "inspect", "--format={{.Id}}", "--", image], check=False)
    if not process.ok:
        return None
    return process.stdout.strip()
