"""Build and smoke-test pairs of ttnn and vLLM releases, and rewrite the table in docs/reference/versions.md.

Arguments such as 0.81.1,0.35.0 replace the default pairs.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PAIRS = ["0.74.0,0.24.0", "0.77.0,0.25.1", "0.78.0,0.25.1", "0.79.0,0.26.0", "0.81.1,0.32.0", "0.81.1,0.35.0"]
PAGE = Path(__file__).parents[1] / "docs/reference/versions.md"
HEAD = """\
| ttnn | vLLM | Torch-free patch | Held by the stack | SFPI | Passes up to |
|---|---|---|---|---|---|
"""


def tt_wheels(*arguments):
    done = subprocess.run([sys.executable, "-m", "tt_wheels", *arguments, "--json"], capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(" ".join(done.stderr.rpartition("error: ")[2].split("\nlog: ")[0].replace("|", "").split()))
    return json.loads(done.stdout)


def row(ttnn, vllm, folder):
    try:
        built = tt_wheels(
            "build", "ttnn", "vllm", f"--pin=ttnn={ttnn}", f"--pin=vllm={vllm}", "--no-smoke", "-w", folder
        )
        levels = tt_wheels("smoke", folder)["levels"]
    except RuntimeError as error:
        return [ttnn, vllm, "", "", "", f"stops: {error}"]
    manifest = built["manifest"]
    wheel = next(wheel for wheel in manifest["wheels"] if wheel["name"] == "vllm")
    sfpi = re.search(r"SFPI ([\d.]*\d)", " ".join(manifest["host_needs"]))
    passed = [level["level"] for level in levels if level["status"] == "passed"]
    remarks = [f"**fails {level['level']}**: {level['reason']}" for level in levels if level["status"] == "failed"]
    unrun = [
        c["name"] for level in levels if level["status"] == "passed" for c in level["checks"] if c["status"] != "passed"
    ]
    remarks += [f"not run: {', '.join(unrun)}"] if unrun else []
    holds = " ".join(f"`{hold}`" for hold in wheel["holds"])
    outcome = "; ".join([*passed[-1:], *remarks, *levels[2]["warnings"]])
    return [ttnn, vllm, wheel["patches"][0]["status"], holds, sfpi[1] if sfpi else "", outcome]


table = HEAD
for pair in sys.argv[1:] or PAIRS:
    with tempfile.TemporaryDirectory() as folder:
        line = f"| {' | '.join(row(*pair.split(','), folder))} |\n"
    print(line, end="", flush=True)
    table += line
PAGE.write_text(re.sub(r"(?m)^\| ttnn \| vLLM \|.*\n(\|.*\n)*", lambda _: table, PAGE.read_text()))
