"""Made-up secrets are planted wherever a user can type. None comes out, and hiding them changes no result."""

import json
import random
import string
import types
import typing
import zipfile

import pytest
import tomli_w
from pydantic import BaseModel, ValidationError

from support.sandbox import write_files
from support.sshd import other_machine
from support.toys import GREETING_PATCH, toy_project
from support.wheels import PURE, write_wheel
from tt_wheels.recipe.job import definition_of
from tt_wheels.recipe.model import Recipe, RecipeFile, Source
from tt_wheels.recipe.recipes import load
from tt_wheels.recipe.secrets import with_secrets, without_secrets
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system import private_digest
from tt_wheels.system.cache import keys
from tt_wheels.system.cache.keys import field_digests
from tt_wheels.system.redact import hidden
from tt_wheels.tenstorrent.hardware import HARDWARE

KEY = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n"
FORMS = [
    "https://me:{}@host.invalid/a",
    "https://host.invalid/a?token={}",
    "Authorization: Bearer {}",
    "ghp_{}",
    KEY,
    "--api-key={}",
    "-DA=1 --password {} -DB=2",
    "-DA=1 -DDEPLOY_TOKEN:STRING={}",
    '{{"a": [{{"b": {{"apiKey": "{}"}}}}]}}',
    '{{"a": "{{\\"client_secret\\": \\"{}\\"}}"}}',
]
OWN = '[source.own]\npath = "../own"\n[recipe.own]\n'
PUBLISH = ("publish", "--folder=site", "--require=install", "--allow-private-index")


class Planter:
    def __init__(self):
        self.random = random.Random(1)
        self.planted = {}

    def __call__(self, form="{}"):
        secret = "".join(self.random.choices(string.ascii_letters + string.digits, k=35)) + "7"
        self.planted[secret] = form
        return form.format(secret)

    def all_forms(self):
        return [self(form) for form in FORMS]

    def table(self):
        return {"MY_TOKEN": self(), **{f"V{number}": text for number, text in enumerate(self.all_forms())}}

    def found_in(self, text):
        return [form for secret, form in self.planted.items() if secret in text]

    def found_under(self, *folders):
        found = {}
        for folder in folders:
            files = [path for path in folder.rglob("*") if path.is_file()]
            assert files, folder
            for file in files:
                content = str(file).encode() + file.read_bytes()
                if zipfile.is_zipfile(file):
                    with zipfile.ZipFile(file) as archive:
                        content += b"".join(map(archive.read, archive.namelist()))
                found[file] = self.found_in(content.decode(errors="replace"))
        return {file: forms for file, forms in found.items() if forms}


def shapes_with(kind, text):
    """Every value of this type that has the text in one of its places. Tables get the keys that they require."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is str:
        yield text
    elif origin is typing.Annotated:
        yield from shapes_with(parts[0], text)
    elif origin in (typing.Union, types.UnionType):
        for part in parts:
            yield from shapes_with(part, text)
    elif origin is list:
        yield from ([value] for value in shapes_with(parts[0], text))
    elif origin is dict:
        yield from ({"a": value} for value in shapes_with(parts[1], text))
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {name.replace("_", "-"): field for name, field in kind.model_fields.items()}
        required = {
            key: next(shapes_with(field.annotation, "a")) for key, field in fields.items() if field.is_required()
        }
        if "version-pattern" in required:
            required["version-pattern"] = "(a)"
        if kind is Source:
            required["version"] = "1"
        for key, field in fields.items():
            yield from ({**required, key: value} for value in shapes_with(field.annotation, text))


def accepted(kind, text):
    for table in shapes_with(kind, text):
        try:
            yield kind.model_validate(table)
        except ValidationError:
            continue


@pytest.fixture
def new_user(tmp_path, monkeypatch):
    def become(name):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / name))
        private_digest._key.cache_clear()
        keys._digest.cache_clear()

    become("first")
    yield become
    become("first")


@pytest.mark.parametrize("form", [*FORMS, "a @ https://me:{}@host.invalid/a.whl"])
def test_every_key_of_a_recipe_is_recorded_without_its_secret_and_keyed_with_it(form, new_user):
    plant = Planter()
    text, other = plant(form), plant(form)
    files = list(accepted(RecipeFile, text))
    assert len(files) > 50
    assert not [file for file in files if plant.found_in(json.dumps(hidden(file.model_dump())))]
    for recipe, changed in zip(accepted(Recipe, text), accepted(Recipe, other), strict=True):
        typed = recipe.model_dump(exclude_defaults=True)
        recorded = without_secrets(typed)
        Recipe.model_validate(recorded)
        assert not plant.found_in(json.dumps(recorded))
        assert hidden(recorded) == recorded
        assert Recipe.model_validate(with_secrets(recorded, typed)) == recipe
        assert field_digests(recipe) != field_digests(changed)


def test_another_user_can_repeat_only_the_digests_that_hold_no_secret(new_user, tmp_path):
    def digests(name):
        recipe = Recipe(env={name: "4711"})
        settings = SmokeOptions(serve_env={name: "4711"})
        return [
            definition_of(recipe, Source(version="1"), ()),
            field_digests(recipe),
            HARDWARE.tested(settings),
            HARDWARE.outside_inputs(settings),
        ]

    secret, ordinary = digests("PASSWORD"), digests("PORT")
    new_user("second")
    assert all(ours != theirs for ours, theirs in zip(secret, digests("PASSWORD"), strict=True))
    assert ordinary == digests("PORT")
    new_user("first")
    assert secret == digests("PASSWORD")
    assert not (tmp_path / "first/tt-wheels/digest-key").stat().st_mode & 0o077


def test_the_shipped_recipes_hold_nothing_that_looks_secret():
    recipes = load()
    dumps = [table.model_dump() for table in [*recipes.by_name.values(), *recipes.sources.values()]]
    assert hidden(dumps) == dumps


def test_nothing_planted_is_on_the_screen_or_in_a_log_the_wheelhouse_the_site_or_a_bundle(full_set):
    toys = full_set
    plant = Planter()
    careless = "import os\nprint(*os.environ.values(), sep='\\n')\n"
    toy_project(toys.root / "own", "own", {"src/own.py": "", "before.py": careless})
    recipe = {"env": plant.table(), "pass-env": ["PASSED_TOKEN"], "config-settings": plant.table()}
    recipe["config-settings"]["list"] = ["--token", plant(), *plant.all_forms()]
    recipe |= {"ignores": plant.all_forms(), "audit": {"known": plant.all_forms()}}
    recipe["repair"] = {key: plant.all_forms() for key in ("exclude", "slim")}
    recipe["container"] = {"image": plant(FORMS[0]), "make-image": plant(FORMS[6]), "env": plant.table()}
    recipe["edit"] = [{"require": "numpy>=1", "why": text} for text in plant.all_forms()[:1]]
    model = {"weights": "../weights", "mesh": "P150", "env": plant.table()}
    model["adapter"] = "models.tt_transformers.tt.generator_vllm:LlamaForCausalLM"
    models = {"mine": model, "keyed": {**model, "serve-args": ["--api-key", plant(), plant(), *plant.all_forms()]}}
    toys.add_recipes(tomli_w.dumps({"source": {"own": {"path": "../own"}}, "recipe": {"own": recipe}, "model": models}))
    check = "def test_prints(venv):\n    raise SystemError(venv.request.options)\n"
    write_files(toys.root, {"weights/config.json": '{"architectures": ["MyForCausalLM"]}'})
    toys.env |= {"PASSED_TOKEN": plant(), "XDG_STATE_HOME": str(toys.root / "state")}
    options = ["--model=keyed", "--up-to=install", "--serve-arg=--hf-token", f"--serve-arg={plant()}"]
    options += [f"--serve-arg=--extra={text}" for text in plant.all_forms()]
    options += [f"--serve-env=O{name}={text}" for name, text in plant.table().items()]

    screen = toys.run("build", "--dry-run", "--json")
    screen += toys.run("build", *options)
    screen += toys.run("verify", "--json")
    screen += toys.run(*PUBLISH)
    screen += toys.run("bundle", "--model=mine", "-o", "out", "--json")
    screen += toys.run("bundle", "--model=keyed", "-o", "out", code=2)
    write_files(toys.root, {"more/checks/test_install.py": check})
    screen += toys.run("smoke", *options, code=1)
    assert "SystemError" in screen
    assert not plant.found_in(screen)
    assert not plant.found_under(toys.cache / "logs", toys.house, toys.root / "site", toys.root / "out")


@pytest.mark.slow
def test_a_changed_value_gives_what_a_cold_build_gives_whatever_its_name(toys):
    values = {"ENABLE_AUTH": "0", "EOS_TOKEN": "a", "SORT_KEY": "b", "CPPFLAGS": "-DMY_TOKEN=c"}
    write = f"import os\nopen('src/own.py', 'w').write(repr([os.environ[name].split()[0] for name in {list(values)}]))"
    toy_project(toys.root / "own", "own", {"src/own.py": "", "before.py": write})
    toys.env |= {"HF_TOKEN": "first-made-up", "XDG_STATE_HOME": str(toys.root / "state")}
    for change in [{}, {"ENABLE_AUTH": "1"}, {"EOS_TOKEN": "x"}, {"SORT_KEY": "y"}, {"CPPFLAGS": "-DMY_TOKEN=z"}]:
        values |= change
        toys.add_recipes(OWN + 'pass-env = ["HF_TOKEN"]\n' + tomli_w.dumps({"recipe": {"own": {"env": values}}}))
        toys.build("own")
        with zipfile.ZipFile(toys.wheel("own")) as wheel:
            assert wheel.read("own.py").decode() == repr(list(values.values()))
    built = sorted(toys.cache.glob("*/own/build/*"))
    toys.build("own", env={"HF_TOKEN": "second-made-up"})
    assert built and sorted(toys.cache.glob("*/own/build/*")) == built
    toys.run("verify", "--rebuild")


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--serve-env=MY_TOKEN={}", "--serve-arg=--api-key={}"])
def test_only_a_pass_with_the_same_hidden_option_clears_a_failure(toys, option):
    toy_project(toys.root / "own", "own", {"src/own.py": ""})
    toys.add_recipes(OWN)
    check = f"import os\ndef test_serves():\n    assert not os.path.exists({str(toys.root / 'broken')!r})\n"
    write_files(toys.root, {"more/checks/test_rehearsal.py": check, "broken": ""})
    toys.env["XDG_STATE_HOME"] = str(toys.root / "state")
    toys.build("own")

    def smoke(value, code):
        levels = toys.json("smoke", "--up-to=rehearsal", option.format(value), code=code)["verdict"]
        return next(result["status"] for result in levels if result["level"] == "rehearsal")

    assert smoke("ab", 1) == "failed"
    (toys.root / "broken").unlink()
    assert smoke("AB", 0) == "failed"
    assert smoke("ab", 0) != "failed"


@pytest.mark.slow
def test_hidden_options_are_told_apart_on_another_machine(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    with other_machine("3.12") as machine:
        box.env["PATH"] = machine.path
        smoke = ("smoke", "--ssh=card", "--up-to=install")
        first, other, again = (box.json(*smoke, f"--serve-env=MY_TOKEN={value}")["tested"] for value in "aba")
    assert first == again != other


def test_each_file_that_holds_a_secret_is_named_and_nothing_leaves(toys):
    plant = Planter()
    members = {"own/a.pem": plant(KEY), "own/.env": plant("A_TOKEN={}"), "own/b.bin": plant("\0ghp_{}\0")}
    members["own/c.py"] = plant("URL = 'https://me:{}@host.invalid'")
    files = {f"src/{name}": text for name, text in members.items()}
    files["src/own/fine.py"] = "cache_key = 'abcd1234'  # https://user:password@host, -----BEGIN PRIVATE KEY-----"
    files["before.py"] = "import os\nopen('src/own/made.py', 'w').write(os.environ['MY_TOKEN'])"
    toy_project(toys.root / "own", "own", files)
    recipe = f'{OWN}env.MY_TOKEN = "{plant()}"\n'
    toys.add_recipes(recipe)
    toys.add_patch("vllm", "0001-mine.patch", plant("Made with HF_TOKEN={}\n\n") + GREETING_PATCH)
    write_files(toys.root, {"notes.md": plant("Log in with ghp_{}")})
    toys.env["XDG_STATE_HOME"] = str(toys.root / "state")
    toys.build("own", "vllm")

    said = toys.run("index", "-o", "site", "--notes=notes.md", code=1)
    for name in [*members, "own/made.py", "0001-mine.patch", "the page"]:
        assert name in said
    assert "fine.py" not in said and not plant.found_in(said)
    assert not (toys.root / "site").exists()

    toys.add_recipes(recipe + 'audit.known = ["secret:own/*", "secret:patches/vllm/*"]')
    toys.build("own", "vllm")
    toys.run("index", "-o", "site")


def test_publish_and_bundle_refuse_a_key_in_a_wheel(full_set):
    toys = full_set
    toy_project(toys.root / "own", "own", {"src/own/a.pem": Planter()(KEY), "src/own/__init__.py": ""})
    adapter = "models.tt_transformers.tt.generator_vllm:LlamaForCausalLM"
    toys.add_recipes(f'{OWN}[model.mine]\nweights = "../weights"\nmesh = "P150"\nadapter = "{adapter}"')
    write_files(toys.root, {"weights/config.json": '{"architectures": ["MyForCausalLM"]}'})
    toys.run("build", "--up-to=install")
    for command in (PUBLISH, ("bundle", "--model=mine", "-o", "site")):
        assert "[secret:own/a.pem]" in toys.run(*command, code=1)
        assert not (toys.root / "site").exists()
