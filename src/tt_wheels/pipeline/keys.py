"""What each cached stage of one wheel depends on. The names are shown to the user when one changes."""

import importlib.metadata
from dataclasses import dataclass

from tt_wheels.host.cache import Inputs
from tt_wheels.host.code import code_digest, logic_digest
from tt_wheels.host.environment import inherited
from tt_wheels.host.redact import is_secret_name
from tt_wheels.records import SourceRecord
from tt_wheels.routes.base import Route
from tt_wheels.routes.workspace import Workspace

_LAY_OUT_THE_TREE = ("tt_wheels.stages.fetch", "tt_wheels.stages.patch", "tt_wheels.routes.workspace")
_READ_FROM_THE_SOURCE = ("hold", "expects", "requirements-file", "tree", "ignores")
_REPAIR_TOOLS = ("tt-wheels", "auditwheel", "patchelf", "deflate")


@dataclass(frozen=True)
class Keys:
    facts: Inputs
    build: Inputs
    """This stage may take hours, so it has only what can change the raw wheel."""
    repair: Inputs
    tools: dict[str, str]


def _code_of(route: Route) -> str:
    modules = [*_LAY_OUT_THE_TREE, *route.code]
    for kind in type(route).__mro__:
        if issubclass(kind, Route):
            modules.append(kind.__module__)
    return logic_digest(*modules)


def _source_inputs(route: Route, space: Workspace, source: SourceRecord) -> dict[str, object]:
    job = space.job
    inputs: dict[str, object] = {"the source": source.model_dump(), "the route": type(route).__name__}
    if not source.version:
        inputs["the pinned version"] = [job.source.version, job.source.tag, job.source.upstream or job.source.git]
    for patch in job.patches:
        inputs[f"patch {patch.name}"] = patch.sha256
    return inputs


def keys_for(route: Route, space: Workspace, source: SourceRecord) -> Keys:
    job = space.job
    recipe = job.recipe.model_dump()

    facts = _source_inputs(route, space, source)
    facts["tt-wheels' own code"] = code_digest()
    for key in _READ_FROM_THE_SOURCE:
        facts[f"`{key}` in the recipe"] = recipe[key]

    tools = route.tools(space)
    build = _source_inputs(route, space, source)
    build["the target"] = [job.target.python, job.target.cpu]
    build["the code of its route"] = _code_of(route)
    build.update(route.inputs(space))
    for name, value in inherited(*job.recipe.pass_env).items():
        if not is_secret_name(name):  # a new token changes no wheel, but any other variable may
            build[f"${name}"] = value
    for tool, version in tools.items():
        build[f"the version of {tool}"] = version

    for name, value in route.variables(space).items():
        tools[f"${name}"] = value

    repair = dict(build)
    repair["tt-wheels' own code"] = code_digest()
    repair["the rules of repair"] = recipe["repair"]
    repair["`audit.named-sources` in the recipe"] = recipe["audit"]["named-sources"]
    if route.is_official:  # it is audited as it came, before anything is dropped
        repair["`audit` in the recipe"] = recipe["audit"]
    repair["--slim"] = job.slim
    for tool in _REPAIR_TOOLS:
        tools[tool] = importlib.metadata.version(tool)
        repair[f"the version of {tool}"] = tools[tool]
    return Keys(facts, build, repair, tools)
