"""Run the named benchmarks, or all, and exit 1 if a target is missed."""

import sys
import tempfile
from pathlib import Path

from benchmarks import cache, corpus, faults, loader, pip, plan, repair, source, vllm

BENCHMARKS = {
    "repair": repair.run,
    "loader": loader.run,
    "pip": pip.run,
    "corpus": corpus.run,
    "vllm": vllm.run,
    "cache": cache.run,
    "source": source.run,
    "plan": plan.run,
    "faults": faults.run,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
results = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"== {name}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        results += BENCHMARKS[name](Path(folder))
sys.exit(not all(results))
