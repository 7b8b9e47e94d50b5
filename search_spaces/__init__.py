"""The presets: sweep specs and run configs."""

from pathlib import Path

SPEC_KEYS = ("base", "cells", "search")  # A run config has none of these.


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def names(configs: bool) -> list[str]:
    """The run configs, or else the sweeps."""
    return [name for name, path in presets().items() if _is_config(path) == configs]


def _is_config(preset: Path) -> bool:
    """By its lines. Parsing every preset would double the time of `relvae --help`."""
    keys = {line.partition(":")[0] for line in preset.read_text("utf-8").splitlines()}
    return keys.isdisjoint(SPEC_KEYS)
