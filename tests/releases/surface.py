"""Prints, as JSON, all that a program may rely on in whichever relvae is first on the path."""

import inspect
import json

import typer.main
import yaml

import relvae
import search_spaces
import sweeps
from relvae.config import RunConfig
from sweeps.cli import app
from sweeps.spec import Spec


def parameters_of(command):
    found = {}
    for position, parameter in enumerate(command.params):
        name = parameter.opts[0] if parameter.param_type_name == "option" else f"argument {position}"
        found[name] = {"default": parameter.default, "required": parameter.required, "repeatable": parameter.multiple}
    return found


def commands():
    group = typer.main.get_command(app)
    return {name: parameters_of(command) for name, command in {"relvae": group, **group.commands}.items()}


def functions():
    found = {}
    for package in (relvae, sweeps):
        for name in getattr(package, "__all__", []):
            value = getattr(package, name)
            parameters = inspect.signature(value).parameters.values() if inspect.isfunction(value) else []
            found[f"{package.__name__}.{name}"] = {
                parameter.name: {"kind": parameter.kind.name, "default": repr(parameter.default)}
                for parameter in parameters
            }
    return found


if __name__ == "__main__":
    surface = {
        "run config": RunConfig().plain(),
        "spec": dict.fromkeys(Spec.names()),
        "commands": commands(),
        "functions": functions(),
        "presets": {name: yaml.safe_load(path.read_bytes()) for name, path in search_spaces.presets().items()},
    }
    print(json.dumps(surface))
