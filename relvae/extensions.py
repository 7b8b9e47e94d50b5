"""The user's own code, named by import path (`module:name`)."""

import hashlib
import importlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from relvae.errors import InputError, suggest

_imported: dict[Path, str] = {}  # The hash that each module had when it was last used.


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", name) is not None


def include(entries: Iterable[str | Path]) -> dict[str, Path]:
    """Make Python files, package folders or installed modules importable. Returns them by module name."""
    found = {}
    for entry in [entries] if isinstance(entries, str | Path) else entries:
        path = Path(entry).expanduser().resolve()
        if path.is_dir() or (path.is_file() and path.suffix == ".py"):
            if not path.stem.isidentifier():
                raise InputError(f"--include {entry}: '{path.stem}' is not a module name. Rename it.")
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            if locate(path.stem) != path:
                raise InputError(f"--include {entry}: another module is named '{path.stem}'. Rename yours.")
            found[path.stem] = path
        elif str(entry).isidentifier() and (installed := locate(str(entry))):
            found[str(entry)] = installed
        else:
            raise InputError(f"--include {entry}: no such Python file, package folder or installed module.")
    return found


def locate(module: str) -> Path | None:
    importlib.invalidate_caches()  # A notebook may have written the file a moment ago.
    spec = importlib.util.find_spec(module)
    if spec is None:
        return None
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve()


def top_module(path: str) -> str:
    return path.partition(":")[0].partition(".")[0]


def own_modules(paths: Iterable[str]) -> dict[str, Path]:
    """The modules of these import paths that are the user's own files, and not installed libraries."""
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    found = {module: locate(module) for module in set(map(top_module, paths)) - {"relvae", "__main__"}}
    return {
        module: path
        for module, path in sorted(found.items())
        if path and path.exists() and not any(path.is_relative_to(Path(folder).resolve()) for folder in libraries)
    }


def sources(path: Path) -> dict[str, bytes]:
    """The Python files of a module or a package, by their paths from the folder that holds it."""
    files = sorted(file for file in path.rglob("*.py") if file.is_file()) if path.is_dir() else [path]
    return {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}


def hashes(modules: Mapping[str, Path]) -> dict[str, str]:
    return {module: hashlib.sha256(repr(sources(path)).encode()).hexdigest()[:16] for module, path in modules.items()}


def refresh(modules: Mapping[str, Path]) -> dict[str, str]:
    """The modules' hashes. Those edited since an earlier call are imported again, so that a hash is of what runs."""
    now = hashes(modules)
    for module, path in modules.items():
        if _imported.get(path, now[module]) != now[module]:
            # A package's parts go first, since it takes names from them.
            for name in sorted((name for name in sys.modules if top_module(name) == module), reverse=True):
                try:
                    importlib.reload(sys.modules[name])
                except Exception as error:
                    raise InputError(f"cannot import {name}: {type(error).__name__}: {error}.") from error
        _imported[path] = now[module]
    return now


def changed(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """The modules whose `hashes` differ, in words. Empty if none does."""
    return ", ".join(module for module in before if now.get(module, before[module]) != before[module])


def resolve(path: str) -> Any:
    module_name, name = path.split(":")
    if module_name == "__main__":
        raise not_in_a_file(name)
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


def path_of(code: Any) -> str:
    """The import path of a class or a function, by which a worker and a later re-run can find it."""
    module, name = getattr(code, "__module__", None), getattr(code, "__qualname__", "")
    if module == "__main__" or not hasattr(sys.modules.get(module or ""), name):
        name = name.rpartition(".")[2]
        raise not_in_a_file(name if name.isidentifier() else "score")
    return f"{module}:{name}"


def not_in_a_file(name: str) -> InputError:
    return InputError(
        f"{name} belongs to this notebook or script alone, so no worker or later re-run could import it. "
        "Put it, with its imports, at the top level of a file. In a notebook, start its cell with\n\n"
        "    %%writefile mine.py\n\n"
        f'and then name it as "mine:{name}".'
    )
