"""The real `vllm serve` on the real ttnn's mock, through the miniature plugin and models tree."""

import os
import re
from pathlib import Path

import pytest

from support.real import ON_THE_REAL_SET, edited, removed
from support.sandbox import processes_in, write_files
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.request import Findings
from tt_wheels.tenstorrent import mock
from tt_wheels.tenstorrent.serving import answers, bench, judgement, rehearsal, traffic
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.simulator import serving

pytestmark = ON_THE_REAL_SET
RUNNER = "vllm_tt_plugin/model_runner.py"
ADAPTER = "models/tt_transformers/tt/generator_vllm.py"


def failure_of_rehearsal(venv, model, timeout=300):
    with pytest.raises(Failed) as caught, rehearsal.serving(venv, "p150", model, Findings()) as client:
        traffic.send(Client(client.url, timeout), model)
    assert not processes_in(venv.request.scratch)
    assert "EngineDeadError" not in str(caught.value).splitlines()[0]
    return f"{caught.value}\n{caught.value.excerpt}\n{caught.value.next_step}"


def listening_addresses(folder):
    """Of the processes that work under the folder, as /proc/net writes them."""
    sockets = set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(folder):
                sockets.update(str(link.readlink()) for link in (process / "fd").iterdir())
        except OSError:
            continue
    addresses = set()
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                addresses.add(row[1].partition(":")[0])
    return addresses


def test_the_default_run_passes_up_to_rehearsal(real):
    assert "passed up to rehearsal" in real.printed
    assert real.levels["rehearsal"]["status"] == "passed"
    assert real.levels["serve"]["status"] == "not run"


def test_the_report_and_the_page_list_the_architectures(real):
    real.run("index", "-o", "page")
    for text in (real.printed, (real.root / "page/index.html").read_text()):
        assert "import: TTLlamaForCausalLM, TTMistralForCausalLM" in text
        assert re.search(r"TTQwen3_5ForConditionalGeneration does not import: .*models\.demos", text)


def test_a_server_on_two_mock_chips_answers_on_loopback_but_never_passes_serve(venv, tiny_llama, real, box):
    write_files(box.root, {"shapes.toml": "shape = [{ input = 16, output = 4 }]"})
    model = tiny_llama.folder
    with rehearsal.serving(venv, rehearsal.cluster_for("1x2"), tiny_llama, Findings()) as client:
        traffic.send(client, tiny_llama)
        from_zeros = answers.ask(client, model, judgement.token_prompts(tiny_llama.vocabulary), 20)
        assert listening_addresses(venv.request.scratch) == {"0100007F"}

        figures = bench.measure(venv, {}, client, model, bench.Shape(input=16, output=4, concurrency=2))
        assert all(figure > 0 for figure in figures.values())

        arguments = ["--url", client.url, "--bench", "--shapes=shapes.toml", "--evidence=."]
        report = box.json("smoke", real.house, *arguments, code=1)
    assert not processes_in(venv.request.scratch)
    checks = {check["name"]: check["status"] for check in report["levels"][-1]["checks"]}
    assert checks == {
        "health": "passed",
        "model is listed": "passed",
        "completion names Paris": "failed",
        "chat names Paris": "failed",
        "bench": "not run",
    }
    assert report["bench"] == []
    with pytest.raises(Failed, match="12 of 12 steps are not what the CPU computes"):
        judgement.judge(answers.beside_the_cpu(venv, model, from_zeros, {}), judgement.FOR_EXACT_WEIGHTS)


def test_the_judgement_passes_the_prefill_and_fails_a_decode_position_that_is_off_by_one(venv, tiny_llama):
    """The adapter computes on the CPU here, so this tests the judgement, and no kernel."""
    env = {**mock.mock_env(venv, "p150"), "MINIATURE_ON_THE_CPU": "1"}
    findings = Findings()
    off_by_one = edited(venv.site_packages / ADAPTER, "tokens[:, 0], start_pos,", "tokens[:, 0], start_pos + 1,")
    with off_by_one, pytest.raises(Failed, match="CPU computes, first decode step 1"):
        serving.check(venv, env, tiny_llama, findings)
    assert "warmup_model_prefill was skipped" in findings.notes[0]


def test_a_wrong_keyword_that_needs_two_late_requests_in_one_step(venv, tiny_llama):
    """Upstream once crashed on such a batch, and once passed a keyword that the adapter did not take."""
    late_pair = "len(step.scheduled_new_reqs) == 2 and len(self.sequences) >= 32"
    crash = f"        if {late_pair}: self.model.decode_forward(slot_remap=None)\n"
    with edited(venv.site_packages / RUNNER, "        decoding = []\n", f"{crash}        decoding = []\n"):
        text = failure_of_rehearsal(venv, tiny_llama)
    assert f"unexpected keyword argument 'slot_remap' (at {RUNNER}:" in text
    assert re.search(r"involves vllm-tt-plugin 0\.1\.0\S* and tt-metal-models 0\.80\.0", text)


def test_a_server_that_hangs(venv, tiny_llama):
    with edited(venv.site_packages / ADAPTER, "assert read_from_device,", "assert __import__('time').sleep(900),"):
        text = failure_of_rehearsal(venv, tiny_llama, timeout=12)
    assert re.search(rf"the server hangs at {ADAPTER}:\d+, in decode_forward", text)


def test_a_kernel_that_is_missing_from_ttnn_is_named(venv):
    kernels = venv.site_packages / "ttnn/ttnn/cpp/ttnn/operations"
    kernel = kernels / "transformer/sdpa/device/kernels/compute/sdpa.cpp"
    with removed(kernel):
        errors = mock.try_cluster(venv, "p150").errors
    assert [name for name, error in errors.items() if error] == ["attention"]
    assert mock.missing_kernel(errors["attention"]) == os.path.relpath(kernel, venv.site_packages / "ttnn")


def test_a_ttnn_that_can_run_no_operation_is_not_rehearsed(venv):
    operations = venv.site_packages / "ttnn/ttnn/cpp/ttnn/operations"
    with removed(operations), pytest.raises(MissingOnHost, match="by itself"):
        rehearsal.working_mock("p150", lambda: mock.try_cluster(venv, "p150"))
