"""One recipe's way through the stages, each cached by its inputs."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import Failed, MissingOnHost, PatchMisfit
from tt_wheels.globs import matches_any
from tt_wheels.host.cache import StageCache, code_digest, fingerprint
from tt_wheels.host.environment import TOOLCHAIN, inherited
from tt_wheels.host.files import sha256_of
from tt_wheels.recipe.model import Edit, Recipe
from tt_wheels.recipe.plan import Job
from tt_wheels.records import Built, SourceFacts, WheelRecord
from tt_wheels.stages import amend, build, fetch, patch, repair
from tt_wheels.stages.audit import audit
from tt_wheels.stages.build import preflight
from tt_wheels.stages.build.workspace import Tuning, Workspace
from tt_wheels.stages.fetch.mirror import list_files
from tt_wheels.stages.repair import shrink
from tt_wheels.stages.survey import survey
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.elf import is_host_elf_file
from tt_wheels.wheel.reader import open_wheel, read_metadata
from tt_wheels.wheel.sbom import vendored_in

_ONLY_AFTER_THE_BUILD = ("edit", "audit", "imports", "imports-need", "local-version")
_FILE_LIST = "files.txt"


class OneWheel:
    def __init__(self, job: Job, shelf: StageCache, tuning: Tuning) -> None:
        self.job, self.shelf, self.reporter = job, shelf, shelf.reporter
        self.space = Workspace(job, shelf.folder, tuning)
        self.found = fetch.identify(shelf, job)
        recipe = job.recipe.model_dump()
        self._source_inputs = {
            "the source": self.found.record.model_dump(),
            "the pinned version": job.source.version if not self.found.record.version else None,
            "the route": job.route,
            "tt-wheels' own code": code_digest(),
            **{f"patch {each.name}": each.sha256 for each in job.patches},
            **{f"`{key}` in the recipe": value for key, value in recipe.items() if key not in _ONLY_AFTER_THE_BUILD},
        }
        self._build_inputs = {
            **self._source_inputs,
            "--slim": job.slim,
            "the recorded build requirements": tuning.build_requirements.get(job.name),
            **{f"the version of {tool}": version for tool, version in self._tools.items()},
            **({} if job.route == "release" else {f"${k}": v for k, v in inherited(*TOOLCHAIN).items()}),
            **({"the compiled files": self._compiled_hashes()} if job.route == "prebuilt" else {}),
        }

    @functools.cached_property
    def _preparation(self) -> tuple[SourceFacts, Path]:
        return self.shelf.stage("prepare", self._source_inputs, SourceFacts, self._prepare)

    def prepare(self) -> SourceFacts:
        return self._preparation[0]

    @functools.cached_property
    def _tools(self) -> dict[str, str]:
        return build.tool_versions(self.space)

    def _compiled_hashes(self) -> list[str]:
        outputs = self.job.recipe.compile.outputs if self.job.recipe.compile else []
        folders = [folder for pattern in outputs for folder in self.space.compiled.glob(pattern)]
        return [sha256_of(file) for folder in sorted(folders) for file in sorted(folder.rglob("*")) if file.is_file()]

    @functools.cached_property
    def _tree(self) -> SourceFacts:
        """Lay out and patch the source, once a run and only if some stage needs it."""
        job, tree = self.job, self.space.tree
        with (
            self.reporter.step(f"{job.name}: fetch and patch {job.origin}") as runner,
            patch.keeping_times(tree, job.patches),
        ):
            source = fetch.lay_out(runner, self.shelf, job, self.found, tree)
            results = patch.apply_all(runner, job.patches, tree, source.version)
            prepared = survey(job, source, results, tree)
        source = prepared.source
        is_development = source.version and source.commit and (source.dirty or not source.exact)
        version = f"{source.version}+g{source.commit[:7]}" if is_development and source.commit else source.version
        self.space = replace(self.space, version=version)
        return prepared

    def _prepare(self, out: Path) -> SourceFacts:
        if self.job.route == "release" and self.found.archive:
            requirements = metadata.requirements(read_metadata(self.found.archive))
            return SourceFacts(source=self.found.record, requirements=requirements)
        prepared = self._tree
        (out / _FILE_LIST).write_text("\n".join(list_files(self.space.tree, [])), errors="surrogateescape")
        return prepared

    def check_beforehand(self) -> None:
        job, space = self.job, self.space
        if job.route != "prebuilt" and (not job.compiles or self.shelf.has("build", self._build_inputs)):
            return
        if job.compiles and job.recipe.compile:
            self.reporter.note(f"{job.name} will be compiled from {job.origin}, which takes {job.recipe.compile.cost}")
        lacks = list(preflight.of_host(space)) if job.compiles else []
        if job.route == "prebuilt" and job.recipe.compile:
            lacks += preflight.of_compiled(space, job.recipe.compile)
        is_remote = job.origin.kind == "git" and not job.origin.location.startswith(("/", "file:"))
        if not (is_remote and any(lack.fatal for lack in lacks)):  # a clone takes minutes, so say it now
            try:
                lacks += self._needs_recompile(self._tree)
            except PatchMisfit as error:
                lacks.append(preflight.Lack(str(error), error.next_step, of_host=False))
            lacks += preflight.of_tree(space) if job.compiles else []
        for lack in lacks:
            if not lack.fatal:
                self.reporter.warn(f"{job.name}: {lack}")
        if fatal := [lack for lack in lacks if lack.fatal]:
            kind = MissingOnHost if any(lack.of_host for lack in fatal) else Failed
            raise kind("\n  - ".join([f"{job.name} cannot be built yet:", *map(str, fatal)]))

    def _needs_recompile(self, prepared: SourceFacts) -> list[preflight.Lack]:
        mend = "apply it with `tt-wheels patch` and compile the checkout again, or leave out --prebuilt"
        return [
            preflight.Lack(f"{result.name} changes {name}, which would need a recompile", mend, of_host=False)
            for result in prepared.patches
            for name in result.changes
            if self.job.route == "prebuilt" and matches_any(name, patch.COMPILED)
        ]

    def _shrink(self, wheel: Wheel) -> list[str]:
        rules, slim = self.job.recipe.repair, self.job.slim
        return shrink.shrink(wheel, duplicates=rules.drop_duplicates or slim, slim=rules.slim if slim else None)

    def _build(self, out: Path) -> Built:
        """Build and repair are one entry, since repair may take libraries from the build's tree."""
        job, rules = self.job, self.job.recipe.repair
        if job.route == "release" and self.found.archive:
            with self.reporter.step(f"{job.name}: check the official wheel"), open_wheel(self.found.archive) as wheel:
                dropped = self._shrink(wheel)
                file = wheel.save(out) if dropped else Path(shutil.copy(self.found.archive, out))
                return Built(file=file.name, changed=bool(dropped), dropped=dropped, tools=self._tools)
        results = self._tree.patches
        applied = [each for each, result in zip(job.patches, results, strict=True) if result.status == "applied"]
        raw, built = build.build_raw(
            self.reporter, self.space, [name for each in applied for name in each.build_without]
        )
        with self.reporter.step(f"{job.name}: repair") as runner, open_wheel(raw) as wheel:
            if canonicalize_name(wheel.name) != job.name:
                raise Failed(
                    f"{job.origin} built {raw.name}, not {job.name}", "Check the source, or rename the recipe."
                )
            patch.check_reached(wheel, job.patches, results, was_built=not job.recipe.tree)
            dropped = self._shrink(wheel)
            lib_dirs = [self.space.compiled / folder for folder in rules.lib_dirs]
            options = repair.Options(exclude=rules.exclude, lib_dirs=lib_dirs, add_libs=rules.add_libs)
            repaired = repair.repair(runner, wheel, options)
            fields = {
                "file": wheel.save(out).name,
                "dropped": dropped,
                "warnings": repaired.warnings,
                "tools": self._tools,
            }
            return built.model_copy(update={**fields, "vendored": repaired.vendored})

    def _changed_libraries(self, built: Built) -> list[str]:
        outside = [v for v in built.vendored if not Path(v.origin).is_relative_to(self.shelf.folder)]
        return [
            v.origin for v in outside if not is_host_elf_file(Path(v.origin)) or sha256_of(Path(v.origin)) != v.sha256
        ]

    def _finish(self, recipe: Recipe, built: Built, raw: Path, out: Path) -> WheelRecord:
        job, source = self.job, self.prepare().source
        with self.reporter.step(f"{job.name}: amend and audit"), open_wheel(raw) as wheel:
            edits = amend.edit_wheel(wheel, recipe.edit)
            if built.changed or any(edit.status == "applied" for edit in edits):
                amend.stamp(wheel, job.recipe.local_version, source)
                file = wheel.save(out)
            else:
                file = Path(shutil.copy(raw, out))
            listing = self._preparation[1] / _FILE_LIST
            checkout = listing.read_text(errors="surrogateescape").splitlines() if listing.exists() else None
            report = audit(file, wheel, job.recipe, official=job.route == "release", checkout=checkout)
            if report.faults:
                raise Failed(
                    "\n  - ".join(
                        [
                            f"{file.name} failed its audit:",
                            *(f"[{f.code}:{f.subject}] {f.message}" for f in report.faults),
                        ]
                    ),
                    "Mend it, or list the bracketed name under `known` in the recipe's audit table.",
                )
            return WheelRecord(
                name=job.name,
                version=str(wheel.version),
                file=file.name,
                sha256=sha256_of(file),
                size=report.size,
                route=job.route,
                commit=source.commit,
                source=source,
                patches=self.prepare().patches,
                edits=edits,
                slim=job.slim,
                dropped=built.dropped,
                vendored=vendored_in(wheel),
                holds=self.prepare().holds,
                expects=self.prepare().expects,
                recipe=recipe.model_dump(exclude_defaults=True),
                tools=built.tools,
                build_requirements=built.build_requirements,
                ccache=built.ccache,
                audit=report,
            )

    def make(self, set_edits: Sequence[Edit] = ()) -> tuple[WheelRecord, Path]:
        """`set_edits` follow from the rest of the set. They are recorded with the recipe's own, for a rebuild."""
        stage, job = self.shelf.stage, self.job
        was_built = self.shelf.has("build", self._build_inputs)
        built, folder = stage(
            "build", self._build_inputs, Built, self._build, explain=True, outdated_by=self._changed_libraries
        )
        for warning in built.warnings:
            self.reporter.warn(f"{job.name}: {warning}")
        finishing = job.recipe.model_copy(update={"edit": [*job.recipe.edit, *set_edits]})
        recipe = finishing.model_dump()
        inputs = {
            "the built wheel": fingerprint(folder),
            **{f"`{key}` in the recipe": recipe[key] for key in _ONLY_AFTER_THE_BUILD},
        }
        finish = functools.partial(self._finish, finishing, built, folder / built.file)
        record, folder = stage("finish", inputs, WheelRecord, finish, explain=was_built)
        return record.model_copy(update={"definition": job.definition, "request": job.request}), folder / record.file
