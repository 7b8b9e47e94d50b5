"""The presets: sweep specs and run configs."""

from pathlib import Path

import yaml

SPEC_KEYS = ("base", "cells", "search")  # A run config has none of these.


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def names(configs: bool) -> list[str]:
    """The run configs, or else the sweeps."""
    keys = {name: yaml.safe_load(path.read_bytes()).keys() for name, path in presets().items()}
    return [name for name in keys if keys[name].isdisjoint(SPEC_KEYS) == configs]
