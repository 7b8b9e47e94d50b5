"""Brings what earlier releases stored up to today's format, in memory, as it is opened. Nothing is rewritten.

No other code in `relvae` knows an old format.
"""

from collections.abc import Mapping
from typing import Any

from relvae.errors import check_format

FORMAT = 3  # Of a run folder and of a checkpoint.

# A stored config is complete, so its fields tell its format.
FIELDS_OF_FORMAT_1 = {
    *("dataset", "classes", "image_size", "architecture", "latent_size", "latent_levels", "context", "decoder"),
    *("ntn_slices", "beta", "lambda", "mask_sparsity", "steps", "batch_size", "learning_rate", "shift", "held_out"),
    *("relation_learning_rate", "triples_per_image", "selection_held_out", "evaluations", "baseline_steps", "seed"),
    *("reasoners", "rows_steps", "wren_steps", "replicas", "threads", "compile", "precision"),
}
# Each later field, with the value that does what was done before it came.
ADDED_IN_FORMAT_2: dict[str, Any] = {
    **dict.fromkeys(("image_column", "image_folder", "label", "unlabelled", "label_budget", "pairs", "split", "group")),
    "factors": [],
    "alpha": True,
    "standardise": False,
    "initial_log_variance": 0.0,
    "steepness": 0.0,
    "shift_fill": "black",
    "view_weight": 0.0,
    "view_rotation": 20.0,
    "view_stretch": 0.2,
    "view_shift": 0.1,
}
ADDED_IN_FORMAT_3: dict[str, Any] = {
    "more_labels": [],
    "backbone": None,
    "features": None,
    "split_rule": "shuffled",
    "empty_answers": "keep",
    "centre": False,
    "squared_distance": False,
    "labels_join_pairs": False,
    "guess_labels": False,
    "probe": "plain",
}
LEVELS_LOG_VARIANCE = -4.0  # Before format 3, `latent_levels` added this to `initial_log_variance`.

READ_DIFFERENTLY = (
    "Either the data has changed, or the relvae that stored this misread it: CHANGELOG.md lists the files that are "
    "now read differently."
)


def upgrade_config(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A config that an earlier release stored, with the values that it ran with. Any other is left as it is."""
    if not fields.keys() >= FIELDS_OF_FORMAT_1 or fields.keys() >= ADDED_IN_FORMAT_3.keys():
        return dict(fields)
    config = ADDED_IN_FORMAT_2 | ADDED_IN_FORMAT_3 | dict(fields)
    for field in ("group", "unlabelled"):  # Left out, they meant none.
        if config[field] is None:
            config[field] = False
    if str(config["latent_levels"]) != "0":
        config["initial_log_variance"] = float(config["initial_log_variance"]) + LEVELS_LOG_VARIANCE
    return config


def upgrade_run(info: dict[str, Any], where: object) -> dict[str, Any]:
    """The content of a run folder's run.json."""
    check_format(where, info.get("format"), FORMAT)
    if info["format"] < 2:
        info = info | {"scale": {"black": 0, "white": 65535, "binary": False, "alpha": True, "ground": None}}
    if info["format"] < 3:
        scale = info["scale"] | {"trained_on": _type_of_training_values(**info["scale"])}
        info = info | {"scale": scale, "backbone": None}
    return info | {"format": FORMAT}


def _type_of_training_values(black: float, white: float, binary: bool, **_: object) -> str:
    if binary or (black, white) == (0, 255):
        return "bytes"
    return "integers" if black == 0 and white in (1023, 4095, 16383, 65535) else "floats"


def upgrade_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """The content of a checkpoint. Its `data_hash` is None if the release stored none."""
    check_format("The checkpoint", state.get("format"), FORMAT)
    if state["format"] < 2:
        state = state | {"data_hash": None, "data_summary": ""}
    if state["format"] < 3:
        state = state | {"config": upgrade_config(state["config"]), "mode": state["config"]["compile"]}
    return state | {"format": FORMAT}
