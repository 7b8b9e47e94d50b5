"""The copies that a sweep's folder keeps of the trained models that its runs start from."""

import re
from pathlib import Path

from relvae.config import RunConfig
from relvae.runs import folders

FILE_NAME = re.compile(r"[a-z]+-[0-9a-f]{16}\.safetensors")


def source_files(folder: Path, config: RunConfig) -> dict[str, bytes]:
    """What the sweep has of a config's sources, as a run folder holds them."""
    names = [folders.source_file(part, name) for part, name in config.source_names.items()]
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
