"""The user's own code, named by import path (`module:name`)."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from relvae.errors import InputError, suggest


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", name) is not None


def include(entries: Iterable[str | Path]) -> dict[str, Path]:
    """Make Python files, package folders or installed modules importable. Returns them by module name."""
    found = {}
    for entry in entries:
        path = Path(entry).expanduser().resolve()
        if path.is_dir() or (path.is_file() and path.suffix == ".py"):
            if not path.stem.isidentifier():
                raise InputError(f"--include {entry}: '{path.stem}' is not a module name. Rename it.")
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
                importlib.invalidate_caches()
            if _locate(path.stem) != path:
                raise InputError(f"--include {entry}: another module is named '{path.stem}'. Rename yours.")
            found[path.stem] = path
        elif str(entry).isidentifier() and (installed := _locate(str(entry))):
            found[str(entry)] = installed
        else:
            raise InputError(f"--include {entry}: no such Python file, package folder or installed module.")
    return found


def _locate(module: str) -> Path | None:
    spec = importlib.util.find_spec(module)
    if spec is None:
        return None
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve()


def resolve(path: str) -> Any:
    module_name, name = path.split(":")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == module_name.split(".")[0]
        fix = f" Pass its file: --include {module_name.split('.')[0]}.py" if missing else ""
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}.{fix}") from error
    if not callable(getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f"{module_name} has no class or function '{name}': {suggest(name, public)}")
    return getattr(module, name)
