"""A stand-in for `tt-model package-thin`. Its two scripts take the steps that upstream's take, in the same order.

They leave out the download of a Python and PyTorch's own index, and they link files instead of copying them.
STAND_IN_LACKS names what an earlier release lacks: an option, or "quotes".
"""

import argparse
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

LACKS = os.environ.get("STAND_IN_LACKS")
if LACKS in sys.argv:
    sys.exit(f"Error: No such option: {LACKS}")
Path("called.json").write_text(json.dumps(sys.argv[1:]))
given = {}
for option, value in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
    given.setdefault(option.removeprefix("--").replace("-", "_"), []).append(value)
first = argparse.Namespace(**{name: values[0] for name, values in given.items()})

out = Path(first.out)
shutil.rmtree(out, ignore_errors=True)
for folder in ("wheels", f"vllm_models/{first.name}"):
    (out / folder).mkdir(parents=True)
for file in (first.model_py, first.requirements, first.constraints, first.vllm_common_requirements):
    shutil.copy(file, out)
staged = {}
for option in ("vllm_wheel", "plugin_wheel", "ops_wheel", "models_wheel"):
    staged[option] = " ".join(shutil.copy(file, out / "wheels") for file in given.get(option, []))
metadata = {"arch": first.arch_name, "main_class": first.main_class}
(out / f"vllm_models/{first.name}/vllm_metadata.json").write_text(json.dumps(metadata))
(out / "overrides.txt").write_text("opencv-python-headless==4.11.0.86\nnumpy>=1.24.4,<2\n")

(out / "install.sh").write_text(f"""set -eu
cd {out}
uv venv --quiet --python "$1" venv
install() {{ uv pip install --quiet --python venv/bin/python --constraints constraints.txt "$@"; }}
install --find-links wheels -r requirements.txt
install --override overrides.txt -r common.txt
install --no-deps {staged["vllm_wheel"]}
install --find-links wheels {staged["plugin_wheel"]} {staged["ops_wheel"]}
""")

arguments = ["--model", first.weights, "--max_num_seqs", first.max_num_seqs, "--block_size", first.block_size]
if "max_model_len" in given:
    arguments += ["--max_model_len", first.max_model_len]
if "tt_config_json" in given:
    arguments += ["--additional-config", json.dumps({"tt": json.loads(first.tt_config_json)})]
join = " ".join if LACKS == "quotes" else shlex.join
exports = "\n".join('export {}="{}"'.format(*pair.split("=", 1)) for pair in given.get("env", []))
(out / "run.sh").write_text(f"""set -eu
HERE={out}
TT_METAL_HOME=$(echo "$HERE"/venv/lib/*/site-packages/ttnn)
LD_PRELOAD=$(find "$TT_METAL_HOME"* -name '_ttnncpp*.so' | sort -r | head -1)
export TT_METAL_HOME LD_PRELOAD EXTRA_MODELS_DIR="$HERE/vllm_models" TT_VLLM_BUILTIN_MODELS=0 PYTHONPATH="$HERE"
export MESH_DEVICE={first.mesh} HF_MODEL={first.weights}
{exports}
CMD=("$HERE/venv/bin/python" -m vllm.entrypoints.openai.api_server {join(arguments + given.get("extra_arg", []))} "$@")
exec "${{CMD[@]}}"
""")
