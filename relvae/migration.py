"""Brings what earlier releases stored up to today's format, in memory, as it is opened. Nothing is rewritten."""

from collections.abc import Mapping
from typing import Any

from relvae.errors import check_format

FORMAT = 4  # Of a run folder, its config, its dataset and its checkpoint.
RELEASES = {1: "9e9b77b", 2: "e5f54dc", 3: "8ef2d4f"}  # The commit that wrote each earlier format.

FIELDS_OF_FORMAT_1 = {
    *("dataset", "classes", "image_size", "architecture", "latent_size", "latent_levels", "context", "decoder"),
    *("ntn_slices", "beta", "lambda", "mask_sparsity", "steps", "batch_size", "learning_rate", "shift", "held_out"),
    *("relation_learning_rate", "triples_per_image", "selection_held_out", "evaluations", "baseline_steps", "seed"),
    *("reasoners", "rows_steps", "wren_steps", "replicas", "threads", "compile", "precision"),
}
# By format, the fields that came with it, each with the value that does what was done before.
ADDED: dict[int, dict[str, Any]] = {
    2: {
        **dict.fromkeys(("image_column", "image_folder", "label", "unlabelled", "label_budget", "pairs", "split")),
        "group": None,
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
    },
    3: {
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
    },
    4: {
        "tags": False,
        "folds": 0,
        "jpeg_draft": False,
        "backbone_precision": "float32",
        "early_weight": 1.0,
        **dict.fromkeys(("transfer_data", "encoder_from", "relations_from")),
        "class_folds": 0,
        "source_relations": [],
        "freeze": [],
        "feature_share": 0.0,
        "takes_photographs": False,
    },
}
# The fields that format 4 no longer has, each with what is done now.
REMOVED = {
    "empty_answers": "A pair without an answer is left out: write `tie` or `yes` in its row.",
    "split_rule": "Images are split by their content. For another split, give a column `split`.",
    "probe": "The predictor is always the calibrated one.",
    "shift_fill": "A shift uncovers black.",
}
LEVELS_LOG_VARIANCE = -4.0  # Before format 3, `latent_levels` added this to `initial_log_variance`.


def config_format(fields: Mapping[str, Any], folder_format: int | None = None) -> int | None:
    """The format of a stored config, or None for one that a user wrote.

    Since format 4 a config states it. An older one is known by the run folder that it lies in, or else by having every
    field of format 1. Any one field of a later format then shows that it is no older.
    """
    if "format" in fields:
        stated = str(fields["format"])
        check_format("The config", int(stated) if stated.isdecimal() else None, FORMAT)
        return int(stated)
    if folder_format is None and not fields.keys() >= FIELDS_OF_FORMAT_1:
        return None
    shown = [version for version, added in ADDED.items() if not fields.keys().isdisjoint(added)]
    return max([folder_format or 1, *shown])


def upgrade_config(fields: Mapping[str, Any], folder_format: int | None = None) -> dict[str, Any]:
    """A stored config's fields, with the values that it ran with. One that a user wrote is left as it is."""
    version = config_format(fields, folder_format)
    if version is None:
        return dict(fields)
    config = with_later_fields(fields, version)
    config.pop("format", None)
    return without_removed_fields(config) if version < 4 else config


def with_later_fields(fields: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A config of this format, with each field that came later. Those that were removed since are still in it."""
    config = dict(fields)
    for later in range(version + 1, FORMAT + 1):
        config = ADDED[later] | config
    if version < 3:
        for field in ("group", "unlabelled"):  # Left out, they meant none.
            if config.get(field) is None:
                config[field] = False
        if str(config.get("latent_levels", 0)) != "0":
            config["initial_log_variance"] = float(config.get("initial_log_variance", 0)) + LEVELS_LOG_VARIANCE
    return config


def without_removed_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in fields.items() if field not in REMOVED}


def why_training_differs(fields: Mapping[str, Any], version: int | None, has_unlabelled: bool) -> str | None:
    """Why a stored config no longer trains as it did, and which release still does. None if it trains alike.

    `has_unlabelled` says whether some of its training images have no label.
    """
    if version is None or version >= 4:
        return None
    if fields.get("shift_fill") == "edge" and str(fields.get("shift", 0)) != "0":
        return f"its shifts repeated the image's edge, and today's uncover black. {use_release(version)}"
    if str(fields.get("guess_labels")).lower() == "true" and has_unlabelled:
        return f"its unlabelled images got guesses that favoured rare classes. {use_release(version)}"
    return None


def use_release(version: int) -> str:
    return f"The release that can do it is commit {RELEASES[version]}."


def why_data_may_differ(version: int) -> str:
    """What to add where the data of a run or a sweep of this format is not what it was. Empty for today's format."""
    if version >= FORMAT:
        return ""
    return (
        " Either the data has changed, or the release that stored this read it differently, as CHANGELOG.md lists. "
        f"That release is commit {RELEASES[version]}."
    )


def upgrade_run(info: dict[str, Any], where: object) -> dict[str, Any]:
    """The content of a run folder's run.json. `stored_format` is the format that it had."""
    check_format(where, info.get("format"), FORMAT)
    version = info["format"]
    if version < 2:
        info = info | {"scale": {"black": 0, "white": 65535, "binary": False, "alpha": True, "ground": None}}
    if version < 3:
        scale = info["scale"] | {"trained_on": _type_of_training_values(**info["scale"])}
        info = info | {"scale": scale, "backbone": None}
    if version < 4:
        # It did not say which values had followed the data. Without labels, these plainly had.
        info = info | {"fitted": {} if info["classes"] else {"context": [], "evaluations": ["latents"]}}
    return info | {"format": FORMAT, "stored_format": version}


def was_split_by_position(version: int) -> bool:
    """Whether this format's split took an exact fifth of each class, so that it can be made again without its list."""
    return version < 3


def _type_of_training_values(black: float, white: float, binary: bool, **_: object) -> str:
    if binary or (black, white) == (0, 255):
        return "bytes"
    return "integers" if black == 0 and white in (1023, 4095, 16383, 65535) else "floats"


def upgrade_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """The content of a checkpoint. Its `data_hash` is None if the release stored none."""
    check_format("The checkpoint", state.get("format"), FORMAT)
    version = state["format"]
    if version < 2:
        state = state | {"data_hash": None, "data_summary": ""}
    if version < 3:
        state = state | {"mode": state["config"]["compile"]}
    if version < 4:
        state = state | {"folds": []}
    upgraded = {"config": upgrade_config(state["config"], version), "stored_config": state["config"]}
    return state | upgraded | {"format": FORMAT, "stored_format": version}
