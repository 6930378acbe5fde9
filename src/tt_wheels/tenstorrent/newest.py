"""`--set newest`: the newest plugin, the vLLM that it names, and the newest ttnn whose models tree suits it."""

import ast
import datetime
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import tomlkit
from packaging.version import Version

from tt_wheels.build.pins import fetched_and_patched
from tt_wheels.build.planning.plan import Choices, asking_the_index, make_plan
from tt_wheels.errors import BadInput, Failed
from tt_wheels.network import git_remote, index
from tt_wheels.recipe import origins
from tt_wheels.recipe.job import release_tag
from tt_wheels.recipe.model import NamedSet, Pin
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.source.clone import CommitFiles, commit_files
from tt_wheels.system.cache.store import StepCache, cache_root, scratch_folder
from tt_wheels.system.environment import inherited
from tt_wheels.system.globs import matches_any
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target
from tt_wheels.system.redact import quote_password
from tt_wheels.system.reporter import Reporter
from tt_wheels.tenstorrent.environment import PROBES

NAME = "newest"
_PLUGIN = "vllm-tt-plugin"
_MODELS = "tt-metal-models"
_LAST_FOR_A_VLLM = re.compile(r"compat/vllm-(\d+(?:\.\d+)*)")
_REGISTERED = re.compile(r"(models(?:\.\w+){2,})(?::\w*)?")
_RELEASES_TO_COMPARE = 8
_SECONDS_TO_IMPORT = 60


@dataclass(frozen=True)
class _Plugin:
    ref: str
    commit: str | None
    vllm: str | None
    modules: set[str]
    """The modules of the models tree that it registers."""


@dataclass(frozen=True)
class _Metal:
    pin: Pin
    missing: list[str]
    """The registered modules that its models tree lacks."""
    has_main_adapters: bool


def registered_modules(files: Iterable[Path]) -> set[str]:
    """Return the modules that these Python files name in texts such as "models.a.b:Class"."""
    modules = set()
    for file in files:
        try:
            tree = ast.parse(file.read_bytes())
        except SyntaxError:  # the smoke test reports it, if the file is ever imported
            continue
        for node in ast.walk(tree):
            found = isinstance(node, ast.Constant) and _REGISTERED.fullmatch(str(node.value))
            if found:
                modules.add(found[1])
    return modules


def _has_file(files: set[str], module: str) -> bool:
    path = module.replace(".", "/")
    return f"{path}.py" in files or any(file.startswith(f"{path}/") for file in files)


def _missing_modules(runner: Runner, tree: CommitFiles, modules: set[str]) -> list[str]:
    """A module with no file may be an alias that a package above it makes, so Python is asked for those.

    Only these packages get their code. All other files are empty, and so need neither torch nor ttnn.
    """
    files = {name for name in tree.names() if name.startswith("models/") and name.endswith(".py")}
    without_file = sorted(module for module in modules if not _has_file(files, module))
    packages: set[str] = set()
    for module in without_file:
        packages.update(f"{folder}/__init__.py" for folder in Path(*module.split(".")).parents)
    if not packages & files:
        return without_file
    with scratch_folder() as folder:
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(tree.read(name) if name in packages else b"")
        command: list[str | Path] = [sys.executable, "-ISB", PROBES / "find_modules.py", folder, *without_file]
        process = runner.run(command, cwd=folder, env=inherited("LD_LIBRARY_PATH"), timeout=_SECONDS_TO_IMPORT)
    return [module for module in without_file if module not in process.stdout.split()]


def _few(names: list[str]) -> str:
    if len(names) > 3:
        return f"{', '.join(names[:3])} and {len(names) - 3} more"
    return ", ".join(names)


class _Search:
    def __init__(self, recipes: Recipes, choices: Choices, reporter: Reporter) -> None:
        self._recipes = recipes
        self._choices = choices
        self._reporter = reporter
        self._runner = reporter.runner("find the newest set")
        self._target = Target(recipes.hashes_are_for)
        self._metal_source = recipes.source_of("ttnn")
        self.reasons: list[str] = []

    def _plugin_refs(self) -> Iterator[str | None]:
        """Yield the refs to try, the newest first. None stands for the plugin that the user chose."""
        typed = origins.assignments(self._recipes, [*self._choices.pins, *self._choices.sources], "--pin")
        url = self._recipes.sources[_PLUGIN].git
        if _PLUGIN in typed or not url:
            yield None
            return
        yield "HEAD"
        tags = map(_LAST_FOR_A_VLLM.fullmatch, git_remote.list_tags(self._runner, quote_password(url)))
        for tag in sorted(filter(None, tags), key=lambda found: Version(found[1]), reverse=True):
            yield tag[0]

    def _read_plugin(self, ref: str | None) -> _Plugin:
        pins = [f"{_PLUGIN}={ref}"] if ref else self._choices.pins
        choices = Choices(names=[_PLUGIN], pins=pins, sources=self._choices.sources)
        (planned,) = make_plan(self._recipes, choices, asking_the_index(self._reporter)).wheels
        with fetched_and_patched(planned, self._reporter) as (facts, project):
            modules = registered_modules(project.glob("**/vllm_tt_plugin/**/*.py"))
        return _Plugin(ref or "your choice", facts.source.commit, facts.expects.get("vllm"), modules)

    def _metal_releases(self, plugin: _Plugin) -> Iterator[_Metal]:
        """Yield each ttnn of the index, the newest first. tt-metal's tags run ahead of the index."""
        main_adapters = {name for name in plugin.modules if matches_any(name, self._recipes.by_name[_MODELS].imports)}
        cache = StepCache(cache_root(), _MODELS, self._reporter)
        for release in index.binary_releases(self._runner, self._target, "ttnn"):
            tag = release_tag(self._recipes.sources[self._metal_source], release.version, None)
            assert tag
            commit = git_remote.list_tags(self._runner, tag.url).get(tag.name)
            if not commit:
                self.reasons.append(f"not ttnn {release.version}: tt-metal has no tag {tag.name}")
                continue
            with (
                self._reporter.step(f"list the models of tt-metal {release.version}") as runner,
                commit_files(runner, cache, tag.url, commit) as files,
            ):
                missing = _missing_modules(runner, files, plugin.modules)
            pin = Pin(version=release.version, commit=commit, sha256=release.sha256(binary=True))
            yield _Metal(pin, missing, has_main_adapters=not main_adapters or bool(main_adapters - set(missing)))

    def _choose_metal(self, plugin: _Plugin) -> Pin | None:
        """A plugin is often ahead of every release, so the release that lacks the fewest modules is taken."""
        seen = []
        usable = []
        for metal in self._metal_releases(plugin):
            seen.append(metal)
            if metal.has_main_adapters:
                usable.append(metal)
            if not metal.missing or len(usable) == _RELEASES_TO_COMPARE:
                break
        if not usable:
            lacking = f"; {seen[0].pin.version} lacks {_few(seen[0].missing)}" if seen else ""
            self.reasons.append(f"not the plugin at {plugin.ref}: no released ttnn has its main adapters{lacking}")
            return None
        best = min(usable, key=lambda metal: len(metal.missing))
        for newer in seen[: seen.index(best)]:
            self.reasons.append(f"not ttnn {newer.pin.version}: its models tree lacks {_few(newer.missing)}")
        why = "the newest release whose models tree has every module that the plugin registers"
        if best.missing:
            why = f"the newest release whose models tree lacks the fewest of the plugin's modules: {_few(best.missing)}"
        self.reasons.append(f"ttnn {best.pin.version}: {why}")
        return best.pin

    def _choose_vllm(self, plugin: _Plugin) -> Pin | None:
        if not plugin.vllm:
            self.reasons.append(f"not the plugin at {plugin.ref}: it names no vLLM")
            return None
        release = index.look_up(self._runner, self._target, f"vllm=={plugin.vllm}")
        if not release or not release.sdist:
            self.reasons.append(f"not the plugin at {plugin.ref}: the index has no sdist of its vLLM, {plugin.vllm}")
            return None
        return Pin(version=release.version, sha256=release.sha256(binary=False))

    def pins(self) -> dict[str, Pin]:
        for ref in self._plugin_refs():
            plugin = self._read_plugin(ref)
            vllm = self._choose_vllm(plugin)
            metal = vllm and self._choose_metal(plugin)
            if not vllm or not metal:
                continue
            self.reasons.append(f"vllm {vllm.version}: the plugin's install script names it")
            pins = {self._metal_source: metal, "vllm": vllm}
            if ref:
                pins[_PLUGIN] = Pin(commit=plugin.commit)
                why = "the newest commit" if ref == "HEAD" else f"{ref}, the newest tag that fits"
                self.reasons.append(f"{_PLUGIN} {plugin.commit}: {why}")
            return pins
        raise Failed("\n".join(["found no pins that belong together:", *self.reasons]), "Choose them with --pin.")


def _as_recipe_file(name: str, named: NamedSet) -> str:
    pins = {}
    for source, pin in named.pins.items():
        pins[source] = tomlkit.inline_table()
        pins[source].update(pin.model_dump(exclude_none=True))
    return tomlkit.dumps({"set": {name: {"tested": named.tested, "pins": pins}}})


def with_newest_set(recipes: Recipes, choices: Choices, reporter: Reporter) -> tuple[Recipes, str]:
    """Return the recipes with the set `newest` added, and that set as the text of a recipe file."""
    if not {_PLUGIN, _MODELS, "ttnn", "vllm"} <= recipes.by_name.keys():
        raise BadInput("--set newest needs the shipped recipes", "For your own, pass --pin NAME=latest.")
    search = _Search(recipes, choices, reporter)
    pins = search.pins()
    for reason in search.reasons:
        reporter.note(reason)
    today = datetime.date.today().isoformat()
    named = NamedSet(tested=f"Derived on {today}. Only the smoke test of a build tells whether it works.", pins=pins)
    text = _as_recipe_file(f"{NAME}-{today}", named)
    reporter.note(f"To keep these pins, save this in a recipes folder:\n\n{text}")
    return replace(recipes, sets={**recipes.sets, NAME: named}), text
