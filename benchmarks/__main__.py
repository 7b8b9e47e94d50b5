"""Prints the performance table. Run it on a quiet machine, with MNIST at hand."""

import argparse
import os

import torch

from benchmarks import few_labels, gpu, own_data, photos, predicting, pruning, release, rungs, search, steps, sweeping
from relvae.engine import hardware

PARTS = {
    "quickstart": release.quickstart,
    "trials": release.short_trials,
    "sweep": sweeping.against_stock,
    "mlp": steps.mlp,
    "conv": steps.conv,
    "wren": steps.wren,
    "gpu": gpu.replicas,
    "pruning": pruning.in_a_sweep,
    "photos": predicting.from_a_cold_cache,
    "rows": predicting.many_rows,
}
ON_REQUEST = {
    "parity": steps.parity,
    "memory": sweeping.worker_memory,
    "growth": sweeping.growth,
    "replayed-pruning": pruning.replayed,
    "search": search.regret,
    "rungs": rungs.guides,
    "folds": photos.against_the_release,
    "pairs": photos.grades_and_pairs,
    "labels": few_labels.curve,
    "scale": sweeping.driver_scale,
    "judged": own_data.judged,
    "rotated": own_data.rotated,
    "loading": own_data.loading,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"default: {' '.join(PARTS)}; also: {' '.join(ON_REQUEST)}")
parts = parser.parse_args().parts or list(PARTS)
unknown = set(parts) - {*PARTS, *ON_REQUEST}
if unknown:
    parser.error(f"no part is named {min(unknown)}")
machine = hardware.describe(torch.device("cpu"))
print(f"{machine['cpu']}, {os.cpu_count()} cores, Python {machine['python']}, torch {machine['torch']}\n")
print("| measure | target | measured | detail |\n|---|---|---|---|")
for part in parts:
    for row in (PARTS | ON_REQUEST)[part]():
        print(row, flush=True)
