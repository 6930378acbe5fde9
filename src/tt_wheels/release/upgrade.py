"""Fill in the keys that a manifest of format 1 may be without."""

from typing import Any

_HOW = {
    "release": "official binary",
    "prebuilt": "packaged from a compiled checkout",
    "container": "built in a container",
    "generated": "from the set's versions",
}
_BUILT_FROM = {"index": "the sdist", "git": "git", "path": "a local source"}


def _how(wheel: dict[str, Any]) -> str:
    route = str(wheel.get("route"))
    source = wheel.get("source")
    if route == "source" and isinstance(source, dict):
        return f"built from {_BUILT_FROM.get(str(source.get('kind')))}"
    if route == "release" and wheel.get("slim"):
        return "official binary, slimmed"
    if route == "release" and wheel.get("dropped"):
        return "official binary, duplicates dropped"
    return _HOW.get(route, route)


def _upgrade_wheel(wheel: object) -> object:
    if not isinstance(wheel, dict):
        return wheel
    return {"how": _how(wheel), "official": wheel.get("route") == "release", **wheel}


def upgrade_manifest(data: object) -> object:
    """What has another shape is passed on as it is, for validation to name."""
    if not isinstance(data, dict) or not isinstance(data.get("wheels"), list):
        return data
    # Before a manifest named its hardware, there was only this one.
    return {"hardware": "tenstorrent", **data, "wheels": list(map(_upgrade_wheel, data["wheels"]))}
