"""Everything about a spec that needs its data or the user's code to check, done before Ray starts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from relvae import extensions
from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset, data_key, load_dataset
from relvae.errors import suggest
from relvae.evaluation import catalogue
from relvae.parsing.documents import FieldError
from relvae.runs.checks import check_run
from sweeps.spec.cells import Cell, in_spec
from sweeps.spec.spec import Spec


@dataclass(frozen=True)
class Inputs:
    """A sweep that can run.

    Attributes:
        spec: With the objective spelled as its metric is, and its direction stated.
        hashes: Those of each cell's datasets.
        modules: The user's own code, and `code_hashes` its hashes.
        arrays: The .npz of arrays that were passed in, yet to be saved.
    """

    spec: Spec
    cells: list[Cell]
    datasets: dict[DataKey, Dataset]
    hashes: dict[str, list[str]]
    modules: dict[str, Path]
    code_hashes: dict[str, str]
    arrays: bytes | None

    def confirming(self, winner: RunConfig) -> RunConfig:
        return _confirming(self.spec, winner, self.datasets[data_key(winner)])


def _confirming(spec: Spec, winner: RunConfig, dataset: Dataset) -> RunConfig:
    """The winner alone, with every evaluation that its dataset supports, unless `confirm` says otherwise."""
    config = winner.replace({"replicas": 1})
    for name, evaluation in catalogue.BUILT_IN.items():
        config = config.replace(dict(evaluation.confirmation))
        wider = config.replace({"evaluations": [*config.evaluations, name]})
        if catalogue.supports(name, wider, dataset):
            config = wider
    return config.replace(spec.confirm)


def load_inputs(spec: Spec, cells: list[Cell], included: Mapping[str, Path], arrays: bytes | None = None) -> Inputs:
    corners = {cell.name: cell.corners() for cell in cells}
    configs = [config for own in corners.values() for config in own]
    confirming = RunConfig().model_copy(update=spec.confirm)  # Only for its import paths: it is checked below.
    paths = [path for config in (*configs, confirming) for path in config.import_paths()]
    modules = extensions.own_modules(paths) | dict(included)
    code_hashes, datasets, measures = extensions.refresh(modules), {}, _Measures()
    for config in configs:
        with in_spec(spec):
            if data_key(config) not in datasets:
                datasets[data_key(config)] = load_dataset(config, arrays)
            check_run(config, datasets[data_key(config)])
            measured = measures.of(config, datasets[data_key(config)])
        spec = _with_objective_among(spec, measured, config)
    if spec.confirm_seeds:
        for winner, *_ in corners.values():
            _check_confirmation(spec, winner, datasets[data_key(winner)], measures)
    hashes = {name: sorted({datasets[data_key(config)].hash for config in own}) for name, own in corners.items()}
    return Inputs(spec, cells, datasets, hashes, modules, code_hashes, arrays)


class _Measures:
    """The metrics of each config. Trying a user's evaluation takes time, so configs that are alike share one try."""

    def __init__(self) -> None:
        self._found: dict[Hashable, list[str]] = {}

    def of(self, config: RunConfig, dataset: Dataset) -> list[str]:
        key = dataset.hash, config.evaluations, config.reasoners, config.context, config.architecture, config.decoder
        if key not in self._found:
            self._found[key] = catalogue.measured(config, dataset)
        return self._found[key]


def _with_objective_among(spec: Spec, measured: list[str], config: RunConfig) -> Spec:
    asked = spec.objective.metric
    name = next((name for name in (*measured, *catalogue.METRICS) if _folded(name) == _folded(asked)), asked)
    built_in = catalogue.built_in_metric(name)
    if name not in measured:
        choices = [f"val/{name}" for name in measured]
        problem = f"'{spec.objective}' is unknown: {suggest(spec.objective, choices)}"
        if built_in:
            owner = catalogue.owner(name)
            needs = f"'{owner}' among the evaluations" if owner and owner not in config.evaluations else built_in.needs
            problem = f"val/{name} needs {needs or 'other data'}. As they are, the runs give {', '.join(choices)}."
        raise FieldError(("objective",), problem)
    direction = spec.direction
    if built_in:
        direction = "maximise" if built_in.maximise else "minimise"
        if spec.direction not in (None, direction):
            raise FieldError(("direction",), f"val/{name} is always to {direction}. Leave direction out.")
    elif direction is None:
        raise FieldError(("objective",), f"is more of val/{name} better? Add `direction: maximise` or `minimise`.")
    return spec.model_copy(update={"objective_name": f"val/{name}", "direction": direction})


def _folded(metric: str) -> str:
    return metric.lower().replace("-", "_")


def _check_confirmation(spec: Spec, winner: RunConfig, dataset: Dataset, measures: _Measures) -> None:
    try:
        config = _confirming(spec, winner, dataset)
        if data_key(config) != data_key(winner):
            raise FieldError((), "cannot change the dataset.")
        check_run(config, dataset)
        measured = measures.of(config, dataset)
    except FieldError as error:
        raise FieldError(("confirm", *error.keys), error.problem) from error
    if spec.objective.metric not in measured:
        raise FieldError(("confirm",), f"must still measure the objective, {spec.objective}.")
