"""Training steps and nothing else, as a script: `python bare.py CONFIG_AS_JSON RUNS`."""

import json
import sys
import time

import torch

from relvae.config import RunConfig
from relvae.ingest.loading import load_dataset
from relvae.runs.run import Run

if __name__ == "__main__":
    torch.set_num_threads(1)
    config = RunConfig.parse(json.loads(sys.argv[1]))
    seconds = 0.0
    dataset = load_dataset(config)
    for seed in range(int(sys.argv[2])):
        learner = Run(config.replace({"seed": seed}), dataset, torch.device("cpu")).learner
        began = time.monotonic()
        learner.train(config.steps)
        seconds += time.monotonic() - began
    print(seconds)
