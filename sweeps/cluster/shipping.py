"""The user's modules as a launch found them, for workers that cannot import those very files.

A Ray that the caller has connected takes no further modules, and a file may be edited while its sweep runs.
"""

import importlib
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from relvae import extensions
from relvae.runs import folders

Bundle = dict[str, dict[str, bytes]]


def bundle(modules: Mapping[str, Path]) -> Bundle:
    return {module: extensions.sources(path) for module, path in modules.items()}


def make_importable(code: Bundle) -> tempfile.TemporaryDirectory[str]:
    """Returns the folder of the copies, which must be kept. A worker's own file is used if it is the same."""
    copies = tempfile.TemporaryDirectory(prefix="relvae-code-")
    for module, files in code.items():
        path = extensions.locate(module)
        if not (path and path.exists() and extensions.sources(path) == files):
            folders.write(Path(copies.name), files)
    sys.path.insert(0, copies.name)
    importlib.invalidate_caches()
    return copies
