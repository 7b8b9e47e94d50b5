"""A backbone as a pickle that another process can load, wherever its network came from."""

import io
import sys
from types import ModuleType
from typing import Any

import cloudpickle
import torch

from relvae.backbones.backbone import Backbone


class _Pickler(cloudpickle.Pickler):
    """A TorchScript module refuses to be pickled, so it goes in its own format."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch.jit.ScriptModule):
            return super().reducer_override(value)
        file = io.BytesIO()
        torch.jit.save(value, file)
        return torch.jit.load, (io.BytesIO(file.getvalue()), "cpu")


def dumps(backbone: Backbone) -> bytes:
    """The pickle holds the code of modules that a new process could not import, such as those of `torch.hub.load`."""
    modules = _modules_off_the_path()
    file = io.BytesIO()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file).dump(backbone)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def _modules_off_the_path() -> list[ModuleType]:
    """The top-level modules that have been imported, and that an import would no longer find."""
    modules = []
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None) if "." not in name else None
        if spec is None or spec.name != name or module.__name__ != name:
            continue
        if not any(_finds(finder, name, spec.origin) for finder in sys.meta_path):
            modules.append(module)
    return modules


def _finds(finder: Any, name: str, origin: str | None) -> bool:
    found = finder.find_spec(name, None) if hasattr(finder, "find_spec") else None
    return found is not None and found.origin == origin
