"""Everything about a spec that needs its data or the user's code to check, done before Ray starts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from relvae import extensions
from relvae.config import DataConfig, RunConfig
from relvae.data.datasets import DataKey, Dataset, data_key
from relvae.data.loading import load_dataset
from relvae.data.summary import summary
from relvae.errors import suggest
from relvae.evaluation import catalogue
from relvae.parsing.documents import FieldError
from relvae.progress import Progress
from relvae.reading.sources.npz import Arrays
from relvae.runs import defaults
from relvae.runs.checks import check_run
from sweeps.spec.cells import Cell, expand, in_spec
from sweeps.spec.spec import Spec


@dataclass(frozen=True)
class Inputs:
    """A sweep that can run.

    Attributes:
        spec: With the objective spelled as its metric is, and its direction stated.
        cells: With the defaults that depend on their data.
        hashes: Those of each cell's datasets.
        modules: The user's own code, and `code_hashes` its hashes.
        arrays: Those that were passed in, yet to be saved.
    """

    spec: Spec
    cells: list[Cell]
    datasets: dict[DataKey, Dataset]
    hashes: dict[str, list[str]]
    modules: dict[str, Path]
    code_hashes: dict[str, str]
    arrays: Arrays

    def configs(self) -> list[RunConfig]:
        """Each cell's, at the ends of its ranges."""
        return [config for cell in self.cells for config in cell.corners()]

    def imported_by_trials(self) -> list[str]:
        """The modules of the configs' import paths. A dataset's function runs on the driver alone."""
        paths = {path for config in self.configs() for path in config.import_paths() if path != config.dataset}
        return sorted({path.partition(":")[0] for path in paths})

    def confirming(self, winner: RunConfig) -> RunConfig:
        return _confirming(self.spec, winner, self.datasets[data_key(winner)])


def _confirming(spec: Spec, winner: RunConfig, dataset: Dataset) -> RunConfig:
    """The winner alone, with every evaluation that its dataset supports, unless `confirm` says otherwise."""
    config = winner.replace({"replicas": 1})
    for name, evaluation in catalogue.BUILT_IN.items():
        config = config.replace(dict(evaluation.confirmation))
        if evaluation.is_default(config, dataset):
            config = config.replace({"evaluations": [*config.evaluations, name]})
    return config.replace(spec.confirm)


def load_inputs(
    spec: Spec, cells: list[Cell], included: Mapping[str, Path], arrays: Arrays, progress: Progress
) -> Inputs:
    for field, bounds in spec.search.items():
        if field in DataConfig.names() and not bounds.choices and bounds.size > 2:
            raise FieldError(("search", field), "each of its values is another dataset. Write {choices: [...]}.")
    confirming = RunConfig().model_copy(update=spec.confirm)  # Only for its import paths: it is checked below.
    configs = [confirming, *(config for cell in cells for config in cell.corners())]
    modules = extensions.own_modules(path for config in configs for path in config.import_paths()) | dict(included)
    code_hashes, datasets, measures = extensions.refresh(modules), _Datasets(arrays, progress), _Measures()
    given = {*spec.base, *spec.cells, *spec.search}
    cells = expand(spec, lambda config: defaults.fitting(config, datasets.of(config), given))
    corners = {cell.name: cell.corners() for cell in cells}
    for config in (config for own in corners.values() for config in own):
        with in_spec(spec):
            check_run(config, datasets.of(config))
            measured = measures.of(config, datasets.of(config))
        spec = _with_objective_among(spec, measured, config, datasets.of(config))
    if spec.confirm_seeds:
        for winner, *_ in corners.values():
            _check_confirmation(spec, winner, datasets.of(winner), measures)
    hashes = {name: sorted({datasets.of(config).hash for config in own}) for name, own in corners.items()}
    return Inputs(spec, cells, datasets.by_key, hashes, modules, code_hashes, arrays)


class _Datasets:
    """Each is loaded once. Those that differ only in their label budget share their images."""

    def __init__(self, arrays: Arrays, progress: Progress) -> None:
        self.arrays, self.progress = arrays, progress
        self.by_key: dict[DataKey, Dataset] = {}
        self._whole: dict[DataKey, Dataset] = {}

    def of(self, config: RunConfig) -> Dataset:
        if data_key(config) not in self.by_key:
            whole = config.replace({"label_budget": None})
            if data_key(whole) not in self._whole:
                self._whole[data_key(whole)] = load_dataset(whole, self.arrays, self.progress)
            dataset = self.by_key[data_key(config)] = self._whole[data_key(whole)].with_label_budget(
                config.label_budget
            )
            self.progress.say(summary(dataset, config))
        return self.by_key[data_key(config)]


class _Measures:
    """The metrics of each config. Trying a user's evaluation takes time, so configs that are alike share one try."""

    def __init__(self) -> None:
        self._found: dict[Hashable, list[str]] = {}

    def of(self, config: RunConfig, dataset: Dataset) -> list[str]:
        key = dataset.hash, config.evaluations, config.reasoners, config.context, config.architecture, config.decoder
        if key not in self._found:
            self._found[key] = catalogue.measured(config, dataset)
        return self._found[key]


def _with_objective_among(spec: Spec, measured: list[str], config: RunConfig, dataset: Dataset) -> Spec:
    names = [_spelled(asked, measured, config, dataset) for asked in spec.objective.parts]
    known = {
        name: "maximise" if built_in.maximise else "minimise"
        for name in names
        if (built_in := catalogue.built_in_metric(name))
    }
    if len(set(known.values())) > 1:
        ways = " and ".join(f"val/{name} is to {direction}" for name, direction in known.items())
        raise FieldError(("objective",), f"{ways}, so their mean says nothing. Choose two that point the same way.")
    for name in names:
        if name not in known and spec.direction is None:
            raise FieldError(("objective",), f"is more of val/{name} better? Add `direction: maximise` or `minimise`.")
        if name in known and spec.direction not in (None, known[name]):
            raise FieldError(("direction",), f"val/{name} is always to {known[name]}. Leave direction out.")
    objective = [f"val/{name}" for name in names] if len(names) > 1 else f"val/{names[0]}"
    return spec.model_copy(update={"objective_name": objective, "direction": spec.direction or known[names[0]]})


def _spelled(asked: str, measured: list[str], config: RunConfig, dataset: Dataset) -> str:
    name = next((name for name in (*measured, *catalogue.METRICS) if _folded(name) == _folded(asked)), asked)
    if name not in measured:
        choices = [f"val/{name}" for name in measured]
        problem = f"'val/{asked}' is unknown: {suggest(f'val/{asked}', choices)}"
        if built_in := catalogue.built_in_metric(name):
            needs = _missing_evaluation(name, config, dataset) or built_in.needs
            problem = f"val/{name} needs {needs}. As they are, the runs give {', '.join(choices)}."
        raise FieldError(("objective",), problem)
    return name


def _missing_evaluation(metric: str, config: RunConfig, dataset: Dataset) -> str | None:
    owner = catalogue.owner(metric)
    if owner is None or owner in config.evaluations:
        return None
    try:
        catalogue.BUILT_IN[owner].check(config, dataset)
    except FieldError as error:
        return f"'{owner}', which this data does not support ({error.problem.partition('. ')[0]})"
    return f"'{owner}' among the evaluations"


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
    if not set(spec.objective.parts) <= set(measured):
        raise FieldError(("confirm",), f"must still measure the objective, {spec.objective.description}.")
