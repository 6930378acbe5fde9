"""`tt-wheels model`, on a spec with the real one's oddities, and on the real one."""

import json

import pytest

from support.sandbox import write_files
from support.wheels import PURE, write_wheel
from tt_wheels.recipe.recipes import load
from tt_wheels.system.python import Target
from tt_wheels.system.reporter import Reporter
from tt_wheels.tenstorrent import model_spec
from tt_wheels.tenstorrent.meshes import mesh_shape


def entry(arguments=(), env=(), *, is_default=False):
    return {
        "device_model_spec": {"default_impl": is_default, "vllm_args": {"model": "org/Big-1.5", **dict(arguments)}},
        "env_vars": dict(env),
        "tt_metal_commit": "1234abc",
        "vllm_commit": "5678def",
        "version": "0.25.0",
    }


ARGUMENTS = {
    "block_size": 64,
    "max-logprobs": -1,
    "async_scheduling": True,
    "async-scheduling": True,
    "enforce_eager": False,
    "seed": None,
    "additional_config": '{"tt": {"name": "it\'s"}}',
    "hf-overrides": {"architectures": ["TTBig"]},
}
ENV = {
    "MESH_DEVICE": "P150x4",
    "THROTTLE": 5,
    "HF_MODEL": "org/Big-1.5",
    "GRAPH": "../../tt-metal/tt_metal/fabric/a.textproto",
    "EXTRA_MODELS_DIR": "../../tt-metal/models/demos",
}
DEVICES = {
    "P300X2": {"vLLM": {"first": entry(), "second": entry(ARGUMENTS, ENV, is_default=True)}},
    "GALAXY": {"vLLM": {"only": entry(env={"MESH_DEVICE": "TG"})}},
    "GPU": {"vLLM": {"only": entry()}},
    "N150": {"forge": {"only": {}}},
}
SPEC = json.dumps({"release_version": "0.25.0", "model_specs": {"org/Big-1.5": DEVICES, "org/Voice": {}}})


def loaded(root, text):
    return load([write_files(root / "printed", {"model.toml": text})]).models


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_default_entry_becomes_a_recipe_file(box, encoding):
    write_files(box.root, {"spec.json": SPEC.encode(encoding)})
    printed = box.run("model", "other/big-1.5", "--mesh=p300x2", "--spec=spec.json")
    assert "1234abc" in printed and "5678def" in printed
    table = loaded(box.root, printed)["big-1-5"]
    assert (table.weights, table.mesh) == ("org/Big-1.5", "P150x4")
    assert table.serve_args == [
        *("--block-size", "64", "--max-logprobs", "-1", "--async-scheduling"),
        *("--additional-config", ARGUMENTS["additional_config"], "--hf-overrides", '{"architectures": ["TTBig"]}'),
    ]
    assert table.env == {
        "THROTTLE": "5",
        "GRAPH": "{site-packages}/ttnn/tt_metal/fabric/a.textproto",
        "EXTRA_MODELS_DIR": "{site-packages}/models/demos",
    }


def test_the_spec_comes_from_the_index_and_unknown_names_get_the_nearest(toys):
    files = {"tenstorrent/modelhub/release_model_spec.json": SPEC}
    toys.release(write_wheel(toys.root / "files", files, name="tenstorrent", tag=PURE))
    assert toys.json("model", "org/Big-1.5", "--mesh=TG")["model"]["mesh"] == "TG"
    assert "nearest are org/Big-1.5\n" in toys.run("model", "Voice", "--mesh=TG", code=2)
    for mesh in ("P300", "GPU", "N150"):
        assert "P300X2" in toys.run("model", "Big-1.5", f"--mesh={mesh}", code=2)
    for text in ("{", "[]", '{"model_specs": {"a": {"b": {"vLLM": {"c": {}}}}}}'):
        write_files(toys.root, {"bad.json": text})
        assert "bad.json" in toys.run("model", "a", "--mesh=b", "--spec=bad.json", code=2)


@pytest.mark.parametrize(
    ("override", "broken"),
    [
        ('device = "p300x2"\nreason = "broken"', ["P300X2"]),
        ('reason = "broken"\nverified_on = 2026-08-14', ["P300X2", "GALAXY"]),
        ('reason = "unsupported"', []),
    ],
)
def test_a_pair_that_tenstorrent_marks_as_broken_gives_no_table(toys, override, broken):
    overrides = f'[[override]]\nmodel = "Big-1.5"\ndetails = "It hangs."\n{override}\n[[serve_override]]\n'
    files = {"release_model_spec.json": SPEC, "model_support_overrides.toml": overrides}
    write_files(toys.root, files)
    in_wheel = {f"tenstorrent/modelhub/{name}": text for name, text in files.items()}
    toys.release(write_wheel(toys.root / "files", in_wheel, name="tenstorrent", tag=PURE))
    for device, options in (("P300X2", []), ("GALAXY", ["--spec=release_model_spec.json"])):
        output = toys.run("model", "Big-1.5", f"--mesh={device}", *options, code=int(device in broken))
        assert ("It hangs." in output, "[model." in output) == (device in broken, device not in broken)


@pytest.mark.real
def test_every_entry_of_the_real_spec_gives_a_recipe_file(tmp_path):
    spec = model_spec.download_spec(Reporter(tmp_path / "logs"), Target("3.12"))
    count = 0
    for repository, devices in spec.entries().items():
        for device, implementations in devices.items():
            for implementation in implementations:
                table = model_spec.model_table(spec, repository, device, implementation)
                text = model_spec.as_recipe_file(table)
                assert loaded(tmp_path, text) == {table.name: table.model}
                assert mesh_shape(table.model.mesh) and "../" not in text
                count += 1
    assert count > 50
    assert any(spec.known_fault(name, device) for name, devices in spec.entries().items() for device in devices)
