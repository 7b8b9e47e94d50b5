"""Tiny backbones, and photographs that they can tell apart."""

import json

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

OWN = "tests.backbones.tiny:network"
COLOURS = {"blue": (90, 100, 150), "green": (90, 150, 100), "red": (150, 100, 90)}


def network():
    layers = [nn.Conv2d(3, 8, 4, stride=4), nn.BatchNorm2d(8), nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Dropout(), nn.Linear(32, 24))


def save_vit(folder, seed=0):
    """A folder as the model hub has them, for images of 48 px in patches of 8. Gives the backbone's name."""
    arguments = {"img_size": 48, "patch_size": 8, "embed_dim": 12, "depth": 2, "num_heads": 2}
    preprocessing = {"input_size": [3, 48, 48], "interpolation": "bicubic", "mean": [0.4, 0.5, 0.6], "std": [0.2] * 3}
    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    save_file(timm.create_model("test_vit", num_classes=0, **arguments).state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_vit", "num_classes": 0, "model_args": arguments, "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config))
    return f"local-dir:{folder}"


def save_photographs(folder, each=20, seed=0):
    """A folder for each colour, with noisy images of mixed sizes. Gives their paths."""
    random = np.random.default_rng(seed)
    paths = []
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = random.normal(colour, 20) + random.normal(0, 40, (*random.integers(30, 90, 2), 3))
            paths.append(folder / name / f"{number:02}.png")
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(paths[-1])
    return paths
