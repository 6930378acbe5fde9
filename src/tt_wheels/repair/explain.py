"""Turn a repair plan into plain data, for `repair --explain`."""

from dataclasses import dataclass

from tt_wheels.elf.reader import Elf
from tt_wheels.repair import patchelf
from tt_wheels.repair.plan import Node, RepairPlan


@dataclass(frozen=True)
class ExplainedLibrary:
    name: str
    asked_by: str
    """DT_NEEDED, DT_FILTER, DT_AUXILIARY or dlopen."""
    rule: str
    found: list[str]
    """Members or paths. There are several if the answer depends on which extension is imported."""


@dataclass(frozen=True)
class ExplainedFile:
    member: str
    origin: str | None
    """The path or the member that the file is copied or moved from."""
    patched: bool
    libraries: list[ExplainedLibrary]
    search_path_before: str
    search_path_after: str


def _search_path(elf: Elf) -> str:
    if not elf.search_path:
        return "none"
    tag = "DT_RUNPATH" if elf.runpath else "DT_RPATH"
    return f"{tag} {':'.join(elf.search_path)}"


def _explain_file(node: Node) -> ExplainedFile:
    libraries = []
    for name, binding in node.bindings.items():
        found = [target.file.name for target in binding.targets]
        libraries.append(ExplainedLibrary(name, binding.need.value, binding.rule.value, found))
    return ExplainedFile(
        member=node.member,
        origin=node.file.name if node.member != node.file.name else None,
        patched=bool(patchelf.arguments_for(node)),
        libraries=libraries,
        search_path_before=_search_path(node.file.elf),
        search_path_after=_search_path(node.after),
    )


def explain(plan: RepairPlan) -> list[ExplainedFile]:
    return [_explain_file(node) for node in plan.nodes]
