"""Small datasets in the many forms that every release reads."""

import json

import numpy as np
from PIL import Image

BASE = {"steps": 4, "held_out": [0, 1], "evaluations": []}
RANDOM = np.random.default_rng(0)
COLOUR = RANDOM.integers(0, 256, (40, 9, 7, 4), dtype=np.uint8)
LABELS = np.arange(40) % 4
GREY = COLOUR[..., 0]
FOLDERS = {
    "grey": (lambda n: Image.fromarray(GREY[n]), "png", {}),
    "mixed": (
        lambda n: Image.fromarray(COLOUR[n]).convert("RGB" if n > 9 else "L").resize((7 + n // 30, 9)),
        "jpg",
        {},
    ),
    "scaled": (lambda n: Image.fromarray(COLOUR[n]).convert("RGB").convert("P"), "png", {"image_size": 5}),
    "cut-out": (lambda n: Image.fromarray(COLOUR[n]), "png", {}),
    "black-ink": (lambda n: Image.fromarray(COLOUR[n] * np.uint8([0, 0, 0, 1])), "png", {}),
    "sixteen-bit": (lambda n: Image.fromarray(GREY[n] * np.uint16(250) + COLOUR[n, ..., 1]), "png", {}),
}
ARRAYS = {
    "unit": ({"images": RANDOM.random((40, 3, 9, 7)), "labels": LABELS * 1.0}, {"image_size": 6}),
    "floats": ({"x": COLOUR[..., :3] * 0.9, "y": LABELS[:, None], "split": LABELS}, {}),
    "alpha": (
        {"arr_0": COLOUR, "arr_1": np.array(["0", "1", "few", "many"])[LABELS]},
        {"classes": [0, 1, "few", "many"]},
    ),
    "binary": ({"data": GREY > 99, "target": LABELS}, {}),
}
MISREAD = {"twelve-bit": (lambda n: Image.fromarray(GREY[n] * np.uint16(16)), "png", {})}


def write_all(folder, states_alpha):
    """Write each dataset with a config that trains on it. Returns the configs' paths by name.

    The first release has no field `alpha`, and the later ones may ask for it.
    """
    configs = {}
    for name, (picture, ending, fields) in (FOLDERS | MISREAD).items():
        for n, label in enumerate(LABELS):
            (folder / name / str(label)).mkdir(parents=True, exist_ok=True)
            picture(n).save(folder / name / str(label) / f"{n}.{ending}")
        configs[name] = {"dataset": name} | fields
        if states_alpha and name in ("cut-out", "black-ink"):
            configs[name]["alpha"] = True
    for name, (arrays, fields) in ARRAYS.items():
        np.savez(folder / f"{name}.npz", **arrays)
        configs[name] = {"dataset": f"{name}.npz"} | fields
    for name, config in configs.items():
        (folder / f"{name}.yaml").write_text(json.dumps(BASE | config))
    return {name: folder / f"{name}.yaml" for name in configs}
