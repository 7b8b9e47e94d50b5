"""The presets: sweep specs, and run configs, whose names start with `best-`."""

from pathlib import Path


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def names(configs: bool) -> list[str]:
    return [name for name in presets() if name.startswith("best-") == configs]
