"""Recipe files, and the plan that a command line makes of them."""

import json
import re

import pytest
import tomlkit

from support import schemas
from support.sandbox import PROJECT, write_files
from support.toys import one_line_diff
from tt_wheels.build.planning.plan import Choices, make_plan
from tt_wheels.errors import BadInput
from tt_wheels.recipe import reference
from tt_wheels.recipe.recipes import load

RECIPE = 'format = 1\n\n[source.my_lib]\nversion = "v1.0" # é\n\n[recipe.My-Lib]\nimports = ["my_lib"]\n'


def loaded(tmp_path, content):
    return load([write_files(tmp_path / "mine", {"mine.toml": content})])


def planned(*names, recipes=None, **choices):
    plan = make_plan(recipes or load(), Choices(names, **choices), newest=lambda *_: "9.9")
    return [(wheel.builder.label, str(wheel.job.origin)) for wheel in plan.wheels]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            RECIPE.replace("imports", "import"),
            "recipe.my-lib: unknown key `import`; the nearest right key is `imports`",
        ),
        (RECIPE + "[recipe.My-Lib.audit]\nmax_mb = 1", "the nearest right key is `max-mb`"),
        (RECIPE + '[source.zope.interface]\nversion = "1"', 'quote that name, as in [source."a.interface"]'),
        (RECIPE + 'path = "."', "it belongs in [source.NAME]"),
        (RECIPE.replace("version =", "branch ="), "the nearest right key is `commit`"),
        (RECIPE.replace("[recipe.", "[recipes."), "the nearest right key is `recipe`"),
        (RECIPE.replace('"v1.0"', "1.0"), "source.my-lib.version: Input should be a valid string"),
        (RECIPE.replace('"v1.0"', '"one"'), "Invalid version"),
        (RECIPE.replace("[source.my_lib]", "[source.other]"), "has no [source.my-lib]"),
        (RECIPE.replace("My-Lib", '"../up"'), "name is invalid"),
        (RECIPE + 'subdirectory = "../up"', "inside the source"),
        (RECIPE.replace("format = 1", "format = 2"), "has format 2"),
        (RECIPE.replace("format = 1", 'format = "1"'), "format: Input should be 1"),
        ('[recipe]\nname = "x"', "needs a name"),
        (RECIPE + "[", "not valid TOML"),
        (RECIPE.encode("utf-16"), "not UTF-8"),
        (RECIPE.encode("latin-1"), "not UTF-8"),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(BadInput) as caught:
        loaded(tmp_path, content)
    assert "mine.toml" in str(caught.value) and message in str(caught.value)


@pytest.mark.parametrize("saved", [RECIPE.replace("\n", "\r\n"), "\ufeff" + RECIPE, RECIPE.rstrip()])
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert loaded(tmp_path, saved) == loaded(tmp_path, RECIPE)


def test_an_own_table_lies_on_top_of_the_shipped_one(tmp_path):
    recipes = loaded(
        tmp_path,
        '[source.vllm]\nversion = "0.27.0"\n[recipe.ttnn.audit]\nmax-mb = 1\n[source.vllm-tt-plugin]\npath = "../p"',
    )
    assert recipes.sources["vllm"].sha256 is None
    assert recipes.by_name["ttnn"].audit.max_mb == 1 and recipes.by_name["ttnn"].audit.required
    assert planned("vllm-tt-plugin", recipes=recipes) == [("source", str(tmp_path / "p"))]


METAL = "https://github.com/tenstorrent/tt-metal"
PINNED = f"{METAL}@978f93b56e36b68318d11ecf7b101085a81d718e"


@pytest.mark.parametrize(
    ("choices", "ttnn", "models"),
    [
        ({}, ("release", "ttnn 0.80.0 on the index"), PINNED),
        ({"pins": ["tt_metal=v0.81.0"]}, ("release", "ttnn 0.81.0 on the index"), f"{METAL}@v0.81.0"),
        ({"pins": ["TTNN==0.81.0"]}, ("release", "ttnn 0.81.0 on the index"), PINNED),
        ({"pins": ["tt-metal=latest"]}, ("release", "ttnn 9.9 on the index"), f"{METAL}@v9.9"),
        ({"pins": ["tt-metal=1234567"]}, ("source", f"{METAL}@1234567"), f"{METAL}@1234567"),
        ({"pins": ["ttnn=v0.80.0-dev20260101"]}, ("source", f"{METAL}@v0.80.0-dev20260101"), PINNED),
        ({"route": "source"}, ("source", PINNED), PINNED),
        ({"route": "container"}, ("container", PINNED), PINNED),
        ({"sources": ["tt-metal-models=/"]}, ("release", "ttnn 0.80.0 on the index"), "/"),
        (
            {"named_set": "tt-metal-0-77"},
            ("release", "ttnn 0.77.0 on the index"),
            f"{METAL}@9f9cd4fd590f4b606bd0981a4fe0b6403eb38ec9",
        ),
    ],
)
def test_routes_and_pins(choices, ttnn, models):
    assert planned("ttnn", "tt-metal-models", **choices) == [ttnn, ("source", models)]


def test_a_patch_to_what_ttnn_ships_leaves_the_release_route(tmp_path):
    write_files(tmp_path, {"patches/tt-metal/0002-fix.patch": one_line_diff("ttnn/ttnn/core.py", "a", "b")})
    assert planned("ttnn", recipes=load([tmp_path])) == [("source", PINNED)]


@pytest.mark.parametrize(
    ("typed", "location", "ref"),
    [
        ("git@example.invalid:team/vllm.git@abc1234", "git@example.invalid:team/vllm.git", "abc1234"),
        ("git@example.invalid:team/vllm.git", "git@example.invalid:team/vllm.git", "HEAD"),
        ("ssh://git@example.invalid:22/team/vllm@feature/x", "ssh://git@example.invalid:22/team/vllm", "feature/x"),
        (
            "git+https://me:secret@example.invalid/vllm@v1#subdirectory=a",
            "https://me:secret@example.invalid/vllm",
            "v1",
        ),
        ("~/a@b", "{home}/a@b", None),
        ("~/repo@main", "{home}/repo", "main"),
        ("./repo", "{home}/repo", None),
    ],
)
def test_a_source_as_people_type_it(tmp_path, monkeypatch, typed, location, ref):
    monkeypatch.setenv("HOME", str(write_files(tmp_path, {"a@b/x": "", "repo/x": ""})))
    monkeypatch.chdir(tmp_path)
    job = make_plan(load(), Choices(["vllm"], sources=[f"vllm={typed}"]), str).wheels[0].job
    assert (job.origin.location, job.origin.ref) == (location.format(home=tmp_path), ref)
    assert "secret" not in str(job.origin)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vlm"], "the nearest is `vllm`"),
        (["tt-metal"], "Name ttnn, tt-metal-models"),
        (["--require=device", "--up-to=mock"], "above --up-to"),
        (["--pin=vllm"], "has no value"),
        (["--pin=vllm=main"], "not a version"),
        (["--source=vllm=/absent"], "neither a path"),
        (["--set=other"], "tt-metal-0-77"),
        (["--prebuilt"], "--source tt-metal=PATH"),
        (["--container", "--from-source"], "exclude each other"),
        (["--no-smoke", "--require=mock"], "--require needs"),
    ],
)
def test_bad_usage_exits_2(box, arguments, message):
    assert message in box.run("build", *arguments, code=2)


def test_a_dry_run_prints_the_plan_and_makes_nothing(box):
    output = box.run("build", "--dry-run", "--from-source")
    assert "ttnn: source route" in output and "build_metal.sh --build-type Release" in output
    assert not box.house.exists() and not box.cache.exists()


def test_the_schema_and_the_reference_are_current_and_accept_our_recipes():
    schema = json.loads((PROJECT / "docs/recipe.schema.json").read_text())
    assert schema == reference.json_schema()
    assert (PROJECT / "docs/recipe-reference.md").read_text() == reference.markdown()
    for file in [*PROJECT.glob("recipes/*.toml"), *PROJECT.glob("examples/*/*.toml")]:
        schemas.validate(tomlkit.parse(file.read_text()).unwrap(), schema)


def test_the_engine_knows_nothing_of_tenstorrent():
    engine = [
        path
        for path in (PROJECT / "src").rglob("*.py")
        if not {"api.py", "smoke_options.py", "cli", "tenstorrent"} & set(path.parts)
    ]
    assert [
        path.name
        for path in engine
        if path.name not in ("upgrade.py", "model.py", "levels.py")  # they name stored checks, keys and options
        and re.search(r"(?i)ttnn|tt.metal|vllm|sfpi|\btorch\b(?!-backend)|mesh|\bcard\b", path.read_text())
    ] == []
