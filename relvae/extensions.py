"""The user's own code, named by import path (`module:name`)."""

import ast
import hashlib
import importlib
import importlib.machinery
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from relvae import owned
from relvae.errors import InputError, suggest

_imported: dict[Path, str] = {}  # The hash that each module had when it was last used.
_included: set[Path] = set()  # In this process.


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", name) is not None


def include(entries: Iterable[str | Path]) -> dict[str, Path]:
    """Make Python files, package folders or installed modules importable. Returns them by module name."""
    modules = {}
    if isinstance(entries, str | Path):
        entries = [entries]
    for entry in entries:
        path = Path(entry).expanduser().resolve()
        if path.is_dir() or (path.is_file() and path.suffix == ".py"):
            if not path.stem.isidentifier():
                raise InputError(f"--include {entry}: '{path.stem}' is not a module name. Rename it.")
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            if locate(path.stem) != path:
                raise InputError(f"--include {entry}: another module is named '{path.stem}'. Rename yours.")
            modules[path.stem] = path
        else:
            installed = locate(str(entry)) if str(entry).isidentifier() else None
            if installed is None:
                raise InputError(f"--include {entry}: no such Python file, package folder or installed module.")
            modules[str(entry)] = installed
    trust(modules.values())
    return modules


def trust(code: Iterable[Path]) -> None:
    """Record that this user has named these files or packages as code to run."""
    for path in code:
        _included.add(path.resolve())
        owned.record_included(path)


def check_trusted(code: Iterable[str | Path], folder: Path) -> None:
    """Refuse code that a stored folder names and has brought with it, unless this user has included it.

    `code` has import paths, or files and packages. Nothing is imported.
    """
    for entry in code:
        paths = _files_run_by(str(entry)) if is_import_path(entry) else [Path(entry).expanduser()]
        for path in paths:
            real = path.resolve()
            is_inside = real.is_relative_to(folder.resolve()) or path.absolute().is_relative_to(folder.absolute())
            if is_inside and not _is_trusted(real):
                raise InputError(
                    f"{folder} names the code {path}, which lies inside it, and you have not included that. "
                    f"Read it, and if you trust it pass --include {path}, or include= in Python."
                )


def _is_trusted(path: Path) -> bool:
    """Whether this user has included the file, or a package that holds it, now or before."""
    return any(part in _included or owned.was_included(part) for part in (path, *path.parents))


def check_named(names: Iterable[str], included: Mapping[str, Path]) -> None:
    """Refuse import paths of modules that are not included. A config from a server must not decide what is imported."""
    for path in filter(is_import_path, names):
        module = top_module(path)
        if module not in included:
            raise InputError(
                f"this run uses {path}, and relvae imports only code that you name. "
                f"Pass --include {module}.py, or --include {module} if it is installed."
            )


def _files_run_by(import_path: str) -> Iterator[Path]:
    """The packages and the module that importing it would run, but for installed libraries."""
    search: list[str] | None = None
    importlib.invalidate_caches()
    for name in import_path.partition(":")[0].split("."):
        spec = importlib.machinery.PathFinder.find_spec(name, search)
        if spec is None:
            return
        if spec.origin and not _is_installed(Path(spec.origin)):
            path = Path(spec.origin)
            yield path.parent if spec.submodule_search_locations else path
        # A namespace package's own list of folders looks its parent up, which has not been imported.
        parents = sys.path if search is None else search
        search = [str(Path(folder, name)) for folder in parents]


def _is_installed(path: Path) -> bool:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(path.resolve().is_relative_to(Path(folder).resolve()) for folder in libraries)


def locate(module: str) -> Path | None:
    """A module's file, or a package's folder. None if there is neither."""
    importlib.invalidate_caches()  # A notebook may have written the file a moment ago.
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # It is loaded, and was made by code.
        return None
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return None
    folders = list(spec.submodule_search_locations or [])
    return Path(folders[0] if folders else str(spec.origin)).resolve()


def top_module(path: str) -> str:
    return path.partition(":")[0].partition(".")[0]


def own_modules(paths: Iterable[str]) -> dict[str, Path]:
    """The user's own modules behind these import paths, each after the own modules that it imports."""
    modules: dict[str, Path] = {}
    seen = {"relvae", "sweeps", "search_spaces", "__main__"}

    def add(module: str) -> None:
        if module not in seen:
            seen.add(module)
            path = locate(module)
            if path and path.exists() and not _is_installed(path):
                for imported in sorted(_imports(path)):
                    add(imported)
                modules[module] = path

    for path in sorted(paths):
        add(top_module(path))
    return modules


def _imports(path: Path) -> set[str]:
    """The top-level modules that a module or a package imports, also inside its functions."""
    names = set()
    for source in sources(path).values():
        with suppress(SyntaxError):  # Importing it says so.
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Import):
                    names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.add(node.module)
    return set(map(top_module, names))


def sources(path: Path) -> dict[str, bytes]:
    """The Python files of a module or a package, by their paths from the folder that holds it."""
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.rglob("*.py") if file.is_file())
    return {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}


def hashes(modules: Mapping[str, Path]) -> dict[str, str]:
    """A hash of each module's source."""
    return {module: _hash(path) for module, path in modules.items()}


def _hash(path: Path) -> str:
    content = repr(sources(path)).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def refresh(modules: Mapping[str, Path]) -> dict[str, str]:
    """The modules' hashes. Those edited since an earlier call are imported again, so that a hash is of what runs."""
    now = hashes(modules)
    stale = False
    for module, path in modules.items():
        is_edited = path in _imported and _imported[path] != now[module]
        stale = stale or is_edited  # Later modules may hold names of an edited one.
        if stale:
            loaded = [name for name in sys.modules if top_module(name) == module]
            for name in sorted(loaded, reverse=True):  # A package's parts go first, since it takes names from them.
                try:
                    importlib.reload(sys.modules[name])
                except Exception as error:
                    raise InputError(f"cannot import {name}: {type(error).__name__}: {error}.") from error
        _imported[path] = now[module]
    return now


def changed(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """The modules whose `hashes` differ, in words. Empty if none does."""
    return ", ".join(module for module in before if module in now and now[module] != before[module])


def resolve(path: str) -> Any:
    """The class or function that an import path names."""
    module_name, name = path.split(":")
    if module_name == "__main__":
        raise not_in_a_file(name)
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == top_module(path)
        fix = f" Pass its file: --include {top_module(path)}.py" if missing else ""
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}.{fix}") from error
    if not callable(getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f"{module_name} has no class or function '{name}': {suggest(name, public)}")
    return getattr(module, name)


def path_of(code: Any) -> str:
    """The import path of a class or a function, by which a worker and a later re-run can find it."""
    module = getattr(code, "__module__", None)
    name = getattr(code, "__qualname__", "")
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
