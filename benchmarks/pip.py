"""Build generated projects with `pip wheel` and with tt-wheels, and compare the wheels."""

import shutil
from collections import Counter

from benchmarks.measure import target
from support.pip_judge import Judge
from support.sandbox import Sandbox

CASES = 200


def run(folder):
    judge = Judge(folder / "backends")
    verdicts = Counter()
    for seed in range(CASES):
        box = Sandbox(folder / "case")
        box.env["TT_WHEELS_CACHE"] = str(folder / "cache")  # one cache for all, so that a stale entry would show
        case = judge.compare(box, seed)
        shutil.rmtree(box.root)
        if case.wrong:
            verdicts["wrong"] += 1
            print(f"seed {seed} is wrong: {case}", flush=True)
        elif case.named:
            verdicts["different, and the report names it"] += 1
        else:
            verdicts["the same"] += 1
        if (seed + 1) % 20 == 0:
            print(f"after {seed + 1} projects: {dict(verdicts)}", flush=True)
    return [target("our wrong wheels", verdicts["wrong"], most=0)]
