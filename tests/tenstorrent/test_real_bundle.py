"""A bundle's inputs, from the real ttnn and vLLM, installed in the order of tt-model's install script."""

import shutil

from support.real import ON_THE_REAL_SET
from support.wheels import run_python, uv, venv_with

pytestmark = ON_THE_REAL_SET


def test_the_inputs_install_and_the_adapter_imports(real, tmp_path):
    out = tmp_path / "out"
    command = real.json("bundle", "--model=HuggingFaceTB/SmolLM2-135M-Instruct", "--mesh=P150", "-o", out)["command"]
    given = dict(zip(command[2::2], command[3::2], strict=True))
    assert (given["--arch-name"], given["--main-class"]) == ("LlamaForCausalLM", "model:LlamaForCausalLM")

    python = venv_with(tmp_path / "venv")
    install = ["pip", "install", "--quiet", "--python", python, "--constraints", given["--constraints"]]
    uv(*install, "--requirements", given["--requirements"], given["--models-wheel"])
    uv(*install, "--requirements", given["--vllm-common-requirements"])
    uv(*install, "--no-deps", given["--vllm-wheel"])
    uv(*install, given["--plugin-wheel"])
    uv("pip", "check", "--python", python)
    assert f"ttnn=={real.record('ttnn')['source']['version']}" in uv("pip", "freeze", "--python", python).split()
    code = f"import sys; sys.path.append({str(out)!r}); import model; print(model.LlamaForCausalLM.__module__)"
    assert run_python(python, code).endswith("generator_vllm")
    shutil.rmtree(tmp_path / "venv")
