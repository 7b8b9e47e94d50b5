"""A user's script, which has imported Ray and set its process up before it calls relvae."""

import logging
import os
import random
import signal
import sys

import numpy as np
import ray
import torch
from ray._private import services
from sklearn.datasets import load_digits

import relvae
import sweeps

SPEC = {
    "name": "demo",
    "base": {"steps": 200, "compile": "never", "evaluations": ["spy:score"]},
    "search": {"beta": {"low": 0.1, "high": 4, "log": True}},
    "objective": "val/error",
    "direction": "minimise",
    "sampler": "qmc",
    "trials": 3,
    "confirm_seeds": 2,
    "resources": {"cpu": 2, "gpu": 0},
}


def process():
    loggers = [logging.getLogger(name) for name in ("", "ray", "ray.tune")]
    return {
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "logging": [(logger.level, list(logger.handlers), logger.propagate) for logger in loggers],
        "hooks": (sys.excepthook, logging.getLogRecordFactory()),
        "random": (random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled()),
        "ray": (ray.is_initialized(), ray._private.ray_constants.ENABLE_RAY_CLUSTER),
    }


def leaves_the_process_as_it_was(call):
    before = process()
    result = call()
    assert not [part for part, value in process().items() if value != before[part]]
    return result


def looks_outside(*_):
    raise AssertionError("Ray looked for this machine's address on the network")


def main():
    assert ray._private.ray_constants.ENABLE_RAY_CLUSTER
    services.node_ip_address_from_perspective = looks_outside
    logging.basicConfig(level=logging.WARNING)
    signal.signal(signal.SIGTERM, lambda *_: None)
    digits = load_digits()
    arrays = {"images": digits.images / 16, "labels": digits.target}

    leaves_the_process_as_it_was(lambda: relvae.train({"steps": 5, "evaluations": ["latents"]}, **arrays))
    leaves_the_process_as_it_was(lambda: sweeps.run(SPEC, **arrays, include=["code/spy.py"]))

    # The caller's own Ray, whose workers cannot import spy.py. It is kept on this machine as relvae keeps its own.
    from sweeps.cluster import local

    local.start([], log_to_driver=False, configure_logging=False)
    try:
        sweep = leaves_the_process_as_it_was(lambda: sweeps.run(SPEC, set={"trials": 4}))
        assert ray.get(ray.put("still connected")) == "still connected"
    finally:
        ray.shutdown()
    assert leaves_the_process_as_it_was(sweep.load).metrics["val/error"] == sweep.best()["search/val/error"][0]


if __name__ == "__main__":
    main()
