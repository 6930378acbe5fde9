"""Cut each model as the level does, and answer with the adapter and with the CPU. Needs torch and transformers."""

import json
import runpy
import sys
from pathlib import Path

import torch
from adapter import Adapter

PROBES = Path(__file__).parents[3] / "src/tt_wheels/tenstorrent/probes"
cut_model = runpy.run_path(str(PROBES / "cut_model.py"))
score = runpy.run_path(str(PROBES / "cpu_logprobs.py"))["score"]


def cut_down(config):
    folder = Path(question["folder"])
    (folder / "config.json").write_text(json.dumps(config))
    description = cut_model["Description"](folder, trust_code=False)
    cut_model["shorten"](description, question["vocabulary"])
    cut_model["cut"](description)
    return description


def continuation(adapter, prompt):
    tokens = []
    logprobs = []
    logits = adapter.prefill(prompt)
    for _ in range(question["steps"]):
        values, ids = logits.log_softmax(-1).topk(question["likeliest"])
        logprobs.append(list(zip(ids.tolist(), values.tolist(), strict=True)))
        tokens.append(int(ids[0]))
        logits = adapter.decode(tokens[-1])
    return {"prompt": prompt, "tokens": tokens, "logprobs": logprobs}


question = json.load(sys.stdin)
torch.set_grad_enabled(False)
descriptions = {}
results = []
for case in question["cases"]:
    if case["shape"] not in descriptions:
        descriptions[case["shape"]] = cut_down(case["config"])
    model = descriptions[case["shape"]].model("cpu")
    cut_model["randomise"](model, case["seed"])
    model = model.float().eval()
    for fault in case["faults"]:
        continuations = [continuation(Adapter(model, fault), prompt) for prompt in question["prompts"]]
        scores = []
        for each in continuations:
            scores.append(score(model, each["prompt"], each["tokens"], [list(dict(s)) for s in each["logprobs"]]))
        result = {"shape": case["shape"], "seed": case["seed"], "fault": fault}
        results.append({**result, "continuations": continuations, "scores": scores})
json.dump(results, sys.stdout)
