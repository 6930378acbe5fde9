"""What a recipe file may say. These docstrings become docs/recipe-reference.md and the JSON Schema."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from tt_wheels.recipe.later import added_later


def nearest(word: str, choices: Iterable[str]) -> str:
    return "".join(difflib.get_close_matches(word, list(choices), n=1, cutoff=0))


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        try:
            parse(text)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return text

    return AfterValidator(check)


def _inside(path: str) -> None:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError("must be a path inside the source")


def _with_dotted_keys(table: Any) -> Any:
    """TOML reads an unquoted `cmake.define.FAST` as nested tables, and a backend wants it as one key."""
    if not isinstance(table, dict):
        return table
    flat = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{rest}": inner for rest, inner in _with_dotted_keys(value).items()})
        else:
            flat[key] = value
    return flat


Name = Annotated[str, AfterValidator(lambda name: canonicalize_name(name, validate=True))]
VersionText = Annotated[str, AfterValidator(lambda text: str(Version(text)))]
Range = Annotated[str, _checked_by(SpecifierSet)]
RequirementText = Annotated[str, _checked_by(Requirement)]
Pattern = Annotated[str, _checked_by(re.compile)]
SourcePath = Annotated[str, _checked_by(_inside)]
Sha256 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]


HardwareName = Literal["tenstorrent"]
SITE_PACKAGES = "{site-packages}"


def in_range(version: str | None, versions: str) -> bool:
    return version is None or SpecifierSet(versions).contains(Version(version).base_version)


class Table(BaseModel):
    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.replace("_", "-"),
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = [name.replace("_", "-") for name in cls.model_fields]
        for key in data:
            if key not in keys:
                raise ValueError(f"unknown key `{key}`; {_advice(cls, key, data[key], keys)}")
        return data


class Pin(Table):
    """The pin of a source in this set."""

    version: VersionText | None = None
    """The release: the sdist's version on the index, or the version in the git `tag`."""
    commit: str | None = None
    """A commit, or any other git ref. It wins over `tag`."""
    sha256: Sha256 | None = None
    """The hash of that release's file on the index: its sdist, or its official wheel."""


class NamedBy(Table):
    """A release that another wheel of the set names, in a file of NAME='VALUE' lines."""

    recipe: Name
    """That wheel."""
    file: SourcePath
    """The file, as a member of it."""
    version: str
    """The release. Here and below, `{cpu}` is filled in, and then each `{NAME}` of the file."""
    url: str
    """Where its archive is."""
    sha256: str
    """The archive's hash."""


class KnownBad(Table):
    """A commit of the source that is known not to work. `build` and `verify` warn of a wheel that is made from it."""

    commit: Annotated[str, StringConstraints(pattern="^[0-9a-f]{7,40}$")]
    """The commit, or its first digits."""
    why: str
    """What goes wrong, and what to do."""
    fixed_by_pull: int | None = None
    """A pull request that fixes it. A wheel that has this pull request gets no warning."""


class Source(Pin):
    """An upstream tree. With no `git`, `path` or `named-by`, it is the sdist of this name on the index."""

    git: str | None = None
    """The repository's URL, or its path from the recipe file."""
    tag: str = "v{version}"
    """How a version is spelled as a git tag."""
    upstream: str | None = Field(default=None, exclude=True)  # a shipped recipe gained it, and stored digests must stay
    """The URL of the repository whose tags tell the version of a fork that has none. By default, `git`."""
    path: str | None = None
    """A local folder, tar file or zip file, relative to the recipe file."""
    named_by: NamedBy | None = added_later(None)
    """In place of a pin, for a recipe with `archive`. A `path` beside it must hold the release that is named."""
    pulls: list[Annotated[int, Field(gt=0)]] = added_later([])
    """Pull requests whose own changes are applied on top of the pin, in this order and before the patches."""
    known_bad: list[KnownBad] = Field(default=[], exclude=True)  # it changes no wheel, so it is in no digest

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if self.git and self.path:
            raise ValueError("give `git` or `path`, not both")
        if not (self.path or self.version or self.named_by or (self.git and self.commit)):
            raise ValueError("give a `version`, a `path`, or `git` with a `commit`")
        return self


class Edit(Table):
    """A declared change of the built wheel's requirements."""

    require: RequirementText
    """Its bounds replace those of the requirement of the same name. Extras and markers stay."""
    why: str
    """The reason, for the manifest."""
    versions: Range = ""
    """The versions of the source that it applies to. Empty means all."""
    only_lower: bool = added_later(False)
    """Leave a requirement as it is if it allows the floor of `require` already, which must be one `>=` bound."""

    @model_validator(mode="after")
    def _has_a_floor(self) -> Self:
        operators = [bound.operator for bound in Requirement(self.require).specifier]
        if self.only_lower and operators != [">="]:
            raise ValueError("with `only-lower`, write `require` as NAME>=VERSION")
        return self


class Hold(Table):
    """A package that the stack wheel requires, within the bounds that this source gives it."""

    name: Name
    """The package."""
    file: SourcePath
    """The source's requirements file that gives its range, or a script that names it as `NAME==VERSION`."""
    prefer: VersionText | None = None
    """A version known to work, pinned whenever the range allows it."""
    replaces: list[Name] = added_later([])
    """Packages whose `hold` in other recipes this overrides, unless the pins agree. `file` may then lack a pin."""


class Expect(Table):
    """Another wheel of the set whose version must fit this wheel."""

    recipe: Name
    """The other wheel."""
    file: SourcePath | None = None
    """A file of the source that names it as `NAME==VERSION`. Without one, the two versions must be equal."""


class Repair(Table):
    """How the wheel is made portable and small."""

    exclude: list[str] = []
    """Libraries that are left to the host, as globs."""
    lib_dirs: list[str] = []
    """Folders searched first for libraries; relative ones start at the source."""
    add_libs: list[str] = []
    """Libraries that are opened only by `dlopen`."""
    disable_isa_ext_check: bool = added_later(False)
    """Give a manylinux tag to files that are marked for a newer CPU, such as x86-64-v2. The audit accepts it too."""
    drop_duplicates: bool = False
    """Keep one of several equal copies of a library."""
    slim: list[str] = []
    """Members that `--slim` drops, as globs."""


class NamedSources(Table):
    """Source files that the wheel's libraries name, and compile at run time. A build adds those that are missing."""

    pattern: Pattern
    """A regular expression for such a path, as a whole string in a library."""
    root: str = ""
    """The folder of the wheel that those paths start from."""
    generated: list[str] = []
    """Included headers that are made at run time or come with the compiler, as globs."""


class Audit(Table):
    """The recipe's own rules, beside those for every wheel."""

    max_mb: float | None = None
    """The size budget: a larger wheel is a fault."""
    warn_mb: float | None = added_later(None)
    """A budget for a wheel that is expected to grow: a larger wheel only warns."""
    required: list[str] = []
    """Globs that must each match a member."""
    known: list[str] = []
    """Faults that only warn, as globs over `CODE:SUBJECT`."""
    named_sources: NamedSources | None = None
    """Check that run-time sources, and the headers that they include, are shipped."""


class Tree(Table):
    """Pack folders of the source as they are, with no build backend."""

    folders: list[SourcePath] = Field(min_length=1)
    """The folders; only these are fetched."""
    include: list[str] = ["*"]
    """The files to ship, as globs."""
    exclude: list[str] = []
    """The files to leave out, as globs."""
    requires: list[RequirementText] = []
    """The wheel's requirements."""


class Library(Table):
    """A library of the host that the compile's CMake looks for."""

    name: Annotated[str, StringConstraints(pattern=r"^[\w.+-]+$")]
    """As `find_library` takes it."""
    is_package: bool = False
    """It is looked for with `find_package`."""
    apt: str
    """The package that has it on Debian and Ubuntu."""
    dnf: str
    """The same on Fedora."""
    unless_flag: str | None = None
    """A flag of the command, or an optional flag, that makes it needless."""
    unless_file: Annotated[str, StringConstraints(pattern=r"^/[^/]")] | None = None
    """An absolute path, with `*` inside names only, of a copy that the source finds by itself.
    If that exists, an optional `unless-flag` is not passed."""


class Archive(Table):
    """Pack a binary release, with its links resolved."""

    into: SourcePath
    """The folder of site-packages that it is installed as."""
    exclude: list[str] = added_later([])
    """Files of the archive to leave out, as globs."""
    version_command: list[str] = Field(min_length=1)
    """A program of the archive, and its arguments. It is run to check a local copy, which has no pinned hash."""
    version_pattern: Pattern
    """Captures the version in what that prints."""
    licences: list[str] = []
    """Licences whose texts are added, of Apache-2.0, GPL-2.0, GPL-3.0 and LGPL-2.1."""
    source_code: str | None = None
    """The URL of the source of these binaries, for the metadata. `{version}` is filled in."""

    @model_validator(mode="after")
    def _captures_a_version(self) -> Self:
        if re.compile(self.version_pattern).groups != 1:
            raise ValueError("`version-pattern` needs one group, around the version")
        return self


class Compile(Table):
    """A long CMake and Ninja build that comes before packaging."""

    command: list[str] = Field(min_length=1)
    """The script and the arguments that it must accept."""
    optional_flags: list[str] = []
    """Flags that are passed if the script's `--help` lists them."""
    ccache_flag: str | None = None
    """An optional flag that is passed when ccache is installed."""
    toolchain: Pattern | None = None
    """Captures, in the script, the path of its default CMake toolchain file, which names the compiler."""
    install_hint: str | None = None
    """The command that installs that compiler."""
    libraries: list[Library] = []
    env: dict[str, str] = {}
    """Variables for the compile."""
    package_env: dict[str, str] = {}
    """Variables for packaging what was compiled."""
    outputs: list[str] = []
    """Globs that a compiled tree must match."""
    untracked_outputs: list[SourcePath] = []
    """Globs of outputs that Ninja would take for up to date when they are not. Each compile makes them anew."""
    extension: str | None = None
    """A glob for the compiled Python extension, whose Python version `--prebuilt` checks."""
    least_disk_gb: float = 1
    """Below this much free disk, the compile does not start."""
    advised_disk_gb: float = 0
    """Below this much, it warns."""
    memory_gb_per_job: Annotated[float, Field(gt=0)] = 1
    """Sets the default number of jobs."""
    cost: str = "a while"
    """How long it takes, as told to the user."""


class Overlay(Table):
    """Take a release's official binaries, if a tree changes only files that are read at run time."""

    folders: dict[SourcePath, SourcePath]
    """For each folder of the source whose files the wheel ships unchanged, its place in the wheel."""
    kernel_entry: Pattern
    """Finds the line by which a C or C++ source is known as a kernel, which is compiled only at run time."""
    kernels: list[str] = []
    """Globs of more such sources. One that a CMake file names must still have that line."""
    examples: list[str] = []
    """Globs of sources that no binary of the wheel is made from, so that their includes do not count."""


class Container(Table):
    """The same build under cibuildwheel."""

    image: str
    """The default image."""
    make_image: str | None = None
    """The command that makes that image, in a checkout."""
    env: dict[str, str] = {}
    """Variables inside the container."""
    lib_dirs: list[str] = []
    """Folders of the source that repair searches there."""


class Recipe(Table):
    """One wheel. Its name is the wheel's project name."""

    source: Name | None = None
    """The source, if its name is not the recipe's."""
    enabled: bool = added_later(True)
    """If false, the wheel is left out of the set, unless `--with` or its name asks for it."""
    summary: str = ""
    """One line, for a wheel that is made without a build backend."""
    subdirectory: SourcePath = ""
    """The project's folder in the source."""
    release: bool = False
    """Take the official wheel from the index while the pin is a release and no patch touches it."""
    stack: bool = False
    """A wheel with no code, which requires the exact wheels of the set and each `hold` of theirs."""
    ignores: list[str] = []
    """Files of the source that have no part in this wheel, as globs. Patches to them do not affect it."""
    env: dict[str, str] = {}
    """Variables for the build. `{version}`, `{tree}` and `{cache}` are filled in, here and under `compile`."""
    pass_env: list[str] = added_later([])
    """Variables of your environment that the build may see, such as a token. Their values are never recorded."""
    build_requires: list[RequirementText] = added_later([])
    """Build requirements to add, or bounds for those that the project has."""
    config_settings: Annotated[dict[str, str | list[str]], BeforeValidator(_with_dotted_keys)] = added_later({})
    """PEP 517 settings for the build backend."""
    local_version: Annotated[str, StringConstraints(pattern=r"^[a-z0-9]*$")] = ""
    """The first part of the wheel's local version."""
    requirements_file: SourcePath | None = None
    """Where the source lists its requirements, if not in pyproject.toml."""
    requires: list[RequirementText] = added_later([])
    """Requirements that are added to this wheel, a stack included."""
    extras: list[Name] = added_later([])
    """This wheel's extras that the stack asks for."""
    constraints: list[RequirementText] = added_later([])
    """Bounds for the lock, on packages that something else requires. They usually stand in the stack's recipe."""
    imports: list[str] = []
    """Modules that the smoke test imports; a glob must match one or more. By default, all top-level modules."""
    imports_need: list[Name] = []
    """Wheels that those modules use without requiring them. If the set lacks any, the import is not tried."""
    edit: list[Edit] = []
    hold: list[Hold] = []
    expects: list[Expect] = []
    repair: Repair = Field(default_factory=Repair)
    audit: Audit = Field(default_factory=Audit)
    tree: Tree | None = None
    archive: Archive | None = added_later(None)
    compile: Compile | None = None
    overlay: Overlay | None = None
    container: Container | None = None


class NamedSet(Table):
    """Pins that belong together, chosen with `--set`."""

    tested: str
    """How far this set was tested."""
    pins: dict[Name, Pin] = {}
    """The pins that differ from the sources' own."""


class ServedModel(Table):
    """How one model is served. `--model NAME` takes it."""

    weights: str
    """A Hugging Face id, or a folder. A relative folder starts with `.`, from the recipe file."""
    mesh: str | None = None
    """The mesh, unless `--mesh` names another."""
    serve_args: list[str] = []
    """Arguments of the server."""
    env: dict[str, str] = {}
    """Variables of the server. `{site-packages}` is filled in."""
    adapter: Annotated[str, StringConstraints(pattern=r"^[\w.]+:\w+$")] | None = None
    """Your own class that serves it, as `module:Class`."""


class RecipeFile(Table):
    """A TOML file in a recipes folder."""

    format: Literal[1] = 1
    """The format version."""
    python: Annotated[str, StringConstraints(pattern=r"^3\.\d+$")] | None = None
    """The version of CPython that the set is for, unless `--python` names another."""
    hardware: HardwareName | None = None
    """The hardware whose checks and Containerfile the set gets. The shipped recipes set `tenstorrent`."""
    source: dict[Name, Source] = {}
    recipe: dict[Name, Recipe] = {}
    model: dict[Name, ServedModel] = {}
    set: dict[Name, NamedSet] = {}


def _advice(table: type[Table], key: str, value: object, keys: list[str]) -> str:
    if table is Recipe and key in Source.model_fields:
        return "it belongs in [source.NAME]"
    if key in ("branch", "ref", "rev") and "commit" in keys:
        return "the nearest right key is `commit`"
    advice = f"the nearest right key is `{nearest(key, keys)}`"
    if table in (Recipe, Source) and isinstance(value, dict):
        advice += f'. If it is part of a name with a dot, quote that name, as in [{table.__name__.lower()}."a.{key}"]'
    return advice
