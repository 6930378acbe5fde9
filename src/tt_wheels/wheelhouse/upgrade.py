"""Fill in the keys that an older manifest or evidence file lacks."""

from typing import Any

from tt_wheels.levels import LADDER

_HOW = {
    "release": "official binary",
    "prebuilt": "packaged from a compiled checkout",
    "container": "built in a container",
    "generated": "from the set's versions",
}
_BUILT_FROM = {"index": "the sdist", "git": "git", "path": "a local source"}
_CAUSES = {
    "not asked for": "not asked for",
    "no check fits these wheels": "no check",
    "the fault is this host's": "host",
}
# In old evidence a skip may mean anything. A skip of one of these checks always left its level unproven.
_ALWAYS_PROVED = (
    "mock cluster",
    "vllm serve returns every token",
    "add and matmul on every chip",
    "add and matmul on the mesh",
    "chat names Paris",
)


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
    """Fill in a manifest's missing keys. Data of another shape is returned unchanged, for validation to report."""
    if not isinstance(data, dict) or not isinstance(data.get("wheels"), list):
        return data
    # Manifests without `hardware` are from releases that knew only Tenstorrent's.
    return {"hardware": "tenstorrent", **data, "wheels": list(map(_upgrade_wheel, data["wheels"]))}


def _with_cause(result: Any) -> Any:
    """Give a level and its checks their causes, which old evidence has only as the start of a reason."""
    if not isinstance(result, dict):
        return result
    if isinstance(result.get("checks"), list):
        result = {**result, "checks": list(map(_with_cause, result["checks"]))}
    return {"cause": _CAUSES.get(str(result.get("reason")).partition(":")[0]), **result}


def _upgrade_check(check: object, *, names_a_mesh: bool) -> object:
    if not isinstance(check, dict):
        return check
    name = str(check.get("name"))
    if name == "add and matmul on the mesh" and not names_a_mesh:  # the first release's name for it
        check = {**check, "name": "add and matmul on every chip"}
    is_host_fault = _with_cause(check)["cause"] == "host"
    proves = check.get("status") != "not run" or is_host_fault or name.startswith(_ALWAYS_PROVED)
    return {"proves": proves, **check}


def upgrade_evidence(data: object) -> object:
    """Say which checks prove their level, and ignore the levels that a later release has added."""
    if not isinstance(data, dict) or not isinstance(data.get("levels"), list):
        return data
    names_a_mesh = isinstance(data.get("tested"), dict) and "mesh" in data["tested"]
    levels = []
    for level in data["levels"]:
        if isinstance(level, dict) and isinstance(level.get("level"), str) and level["level"] not in LADDER:
            continue
        if "host_name" not in data and isinstance(level, dict) and isinstance(level.get("checks"), list):
            checks = [_upgrade_check(check, names_a_mesh=names_a_mesh) for check in level["checks"]]
            level = {**level, "checks": checks}
        levels.append(_with_cause(level))
    return {**data, "levels": levels}
