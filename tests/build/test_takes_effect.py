"""What the user wrote takes effect, or is named."""

import pytest

from support.sandbox import write_files
from tt_wheels.build.planning.plan import Choices, make_plan
from tt_wheels.build.steps.edit_metadata import edit_requirements
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.recipes import load
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata

HOLD = 'hold = [{ name = "numpy", file = "r.txt" }]'


def edits(recipe, *lines):
    return "".join(f'[[recipe.{recipe}.edit]]\nrequire = "{line}"\nwhy = "a test"\n' for line in lines)


@pytest.mark.parametrize(
    ("theirs", "edit", "result", "status"),
    [
        ("numpy>=1.24,<2", "numpy>=1.24", "numpy>=1.24", "applied"),
        ("numpy>=1.24", "numpy>=1.26", "numpy>=1.26", "applied"),
        ("numpy<2", "numpy", "numpy", "applied"),
        ('Num_Py[x]<2; os_name == "posix"', "num-py<3", 'Num_Py[x]<3; os_name == "posix"', "applied"),
        ("numpy @ file:///numpy.whl", "numpy>=1", "numpy>=1", "applied"),
        ("numpy <2, >=1", "numpy>=1,<2", "numpy <2, >=1", "needless"),
        ("numpy<2", "nunpy<3", "numpy<2", "unmatched"),
    ],
)
def test_an_edit_is_needless_only_if_it_changes_nothing(theirs, edit, result, status):
    recipe = Recipe.model_validate({"edit": [{"require": edit, "why": ""}]})
    lines, results = edit_requirements([theirs], recipe, "1")
    assert (lines, results[0].status) == ([result], status)


@pytest.mark.parametrize(("bounds", "result"), [(">=4.13", ">=4.11.0.86"), (">=4.9", ">=4.9"), ("<4.12", "<4.12")])
def test_the_shipped_opencv_edit_only_lowers_a_floor(bounds, result):
    lines, _ = edit_requirements([f"opencv-python-headless{bounds}"], load().by_name["vllm"], "0.25.1")
    assert lines == [f"opencv-python-headless{result}"]


def test_edits_work_on_an_official_wheel_and_on_the_stack(toys):
    toys.add_recipes(edits("ttnn", "pandas>=2", "nunpy<3") + edits("tt-serving-stack", "transformers>=5.12.1"))
    assert "the nearest is `numpy`" in "".join(toys.json("build", "--no-smoke", "ttnn", "vllm")["warnings"])
    assert requirements(read_metadata(toys.wheel("ttnn"))) == ["numpy<2", "pandas>=2"]
    assert "transformers>=5.12.1" in requirements(read_metadata(toys.wheel("tt-serving-stack")))


def test_a_misspelt_edit_is_named_beside_the_conflict_that_it_was_to_fix(toys):
    toys.add_recipes(edits("vllm", "opencv-python>=4.11"))
    assert "the nearest is `opencv-python-headless`" in toys.build("ttnn", "vllm", code=1)


def test_expects_holds_for_an_official_wheel(toys):
    toys.add_recipes('[recipe.ttnn]\nexpects = [{ recipe = "vllm" }]\n')
    assert "ttnn expects vllm 0.78.0" in toys.build("ttnn", "vllm", code=1)
    assert not list(toys.house.glob("*.whl"))


def warnings_of(folder, text, **choices):
    recipes = load([write_files(folder, {"mine.toml": text})])
    return make_plan(recipes, Choices(**choices), newest=None).warnings


@pytest.mark.parametrize(
    ("text", "choices", "named"),
    [
        (f"[recipe.ttnn]\n{HOLD}", {}, "`hold` of recipe.ttnn"),
        ('[recipe.ttnn]\nexpects = [{ recipe = "vllm", file = "x.sh" }]', {}, "cannot read x.sh"),
        ('[recipe.ttnn.compile]\nenv = { A = "1" }', {}, "`compile` of recipe.ttnn"),
        ('[recipe.ttnn.repair]\nadd-libs = ["libx.so"]', {}, "`repair.add-libs`"),
        ('[recipe.ttnn]\nlocal-version = "mine"\nrepair.drop-duplicates = false', {}, "`local-version`"),
        (f"[recipe.tt-serving-stack]\n{HOLD}", {}, "`hold` of recipe.tt-serving-stack"),
        ('[recipe.tt-serving-stack]\nexpects = [{ recipe = "vllm" }]', {}, "`expects` of recipe.tt-serving-stack"),
        (f"[recipe.vllm]\n{HOLD}", {"removed": ["tt-serving-stack"]}, "no stack wheel"),
        ('[recipe.tt-metal-models]\nenv = { A = "1" }', {}, "`env` of recipe.tt-metal-models"),
        ('[recipe.vllm]\nsummary = "x"', {}, "`summary`"),
        ('[recipe.vllm]\nexpects = [{ recipe = "ttn" }]', {}, "the nearest is `ttnn`"),
        ('[recipe.vllm]\nimports-need = ["ttn"]', {}, "the nearest is `ttnn`"),
        (edits("vllm", "transformers[x]>=5"), {}, "extras and markers"),
        ('[source.vllm]\nversion = "0.25.1"\ncommit = "main"', {}, "`commit`"),
        (f'[source.vllm]\npath = "x.tar.gz"\nsha256 = "{"0" * 64}"', {}, "`sha256`"),
        ('[source.vlm]\nversion = "1"', {}, "source.vlm"),
        ('[set.mine]\ntested = ""\npins.ttnn.version = "1"', {}, "pins ttnn"),
        ("", {"names": ["ttnn"], "pins": ["vllm=0.26.0"]}, "--pin vllm has no effect"),
        ("", {"pins": ["vllm=0.26.0", "vllm=0.27.0"]}, "more than once"),
        ("", {"removed": ["vllm"], "sources": ["vllm=."]}, "--source vllm has no effect"),
        ("", {"pins": ["ttnn=main"], "sources": ["ttnn=."]}, "beside --source"),
        ("", {"names": ["vllm"], "route": "container"}, "container route"),
    ],
)
def test_what_has_no_effect_is_named(tmp_path, text, choices, named):
    (warning,) = warnings_of(tmp_path, text, **choices)
    assert named in warning


def test_what_has_an_effect_is_not_warned_of(tmp_path):
    assert not warnings_of(tmp_path, "", pins=["tt-metal=0.79.0"], named_set="tt-metal-0-79")
    assert not warnings_of(tmp_path, f'[recipe.ttnn]\n{HOLD}\nenv = {{ A = "1" }}', route="source")


def test_an_image_without_a_container_and_a_missing_requirements_file_are_named(toys):
    toys.add_recipes('[recipe.vllm]\nrequirements-file = "requirements/gone.txt"')
    warnings = " ".join(toys.json("build", "vllm", "--no-smoke", "--image=mine")["warnings"])
    assert "--image has no effect" in warnings and "has no requirements/gone.txt" in warnings
