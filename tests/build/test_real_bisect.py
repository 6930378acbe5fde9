"""`tt-wheels bisect` on the real ttnn and vLLM, with the miniature plugin."""

import re

from support.real import ON_THE_REAL_SET

pytestmark = ON_THE_REAL_SET
RUNNER = "src/vllm_tt_plugin/model_runner.py"
ADAPTER = "models/tt_transformers/tt/generator_vllm.py"


def test_the_commit_that_takes_decode_for_prefill_is_found(real, tmp_path):
    plugin = tmp_path / "plugin"
    real.git(real.root, "clone", "vllm-tt-plugin", plugin)
    good = real.git(plugin, "rev-parse", "HEAD")
    faulty = (plugin / RUNNER).read_text().replace("< self.prompt_length", "< len(self.tokens)")
    bad = real.commit(plugin, {RUNNER: faulty})
    real.commit(plugin, {"README.md": "A later commit"})
    options = [f"--source=vllm-tt-plugin={plugin}", f"--pin=tt-metal-models={real.record('tt-metal-models')['commit']}"]
    found = real.json("bisect", "vllm-tt-plugin", good, "HEAD", "--require=rehearsal", *options)
    assert found["first_bad"] == bad
    assert re.search(rf"a prefill must start at a page .*\(at {ADAPTER}:", str(found["failure"]))
    assert re.search(r"involves tt-metal-models \S+ and vllm-tt-plugin", str(found["failure"]))
