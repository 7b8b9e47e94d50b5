import numpy as np
import pytest

import relvae

QUICK = {"steps": 60, "compile": "never", "latent_size": 4, "folds": 0}


def clusters(classes=8, size=30, seed=0):
    """Features and their labels. A class has the same centre under every seed."""
    labels = np.arange(classes * size) % classes
    centres = 1.5 * np.random.default_rng(100).normal(size=(20, 12))
    noise = np.random.default_rng(seed).normal(size=(len(labels), 12))
    return (centres[labels] + noise).astype(np.float32), labels


def saved(path, features, labels):
    np.savez(path, features=features, labels=labels)
    return {"dataset": str(path), "features": str(path)}


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A run folder with all five relations on the classes 0 to 7."""
    folder = tmp_path_factory.mktemp("source") / "model"
    features, labels = clusters()
    config = QUICK | {"context": ["Eq", "Gr", "Su", "Ls", "Pr"], "decoder": "ntn", "ntn_slices": 2, "steps": 200}
    relvae.train(config, features=features, labels=labels, out=folder, progress=False)
    return folder
